# Writes the files in this folder. Run it here with Rscript; it needs haven, tibble, data.table, bit64 and Matrix.
Sys.setenv(TZ = "America/New_York")
library(haven)

# Vectors that R stores in a compact form.
numbers <- c(1e5, 0.1 + 0.2, 1 / 3, NA)
compact <- data.frame(down = 4:1, through_zero = 1:-2, big = 3e9:(3e9 - 3), sorted = sort(c(2.5, 1, 4, 3)))
compact$from_doubles <- as.character(numbers)
compact$from_integers <- as.character(c(100000L, NA, -1L, 0L))
compact$from_range <- as.character(100001:99998)
compact$extremes <- as.character(c(-Inf, 1e-4, 1234567890123456, 0.00012))
compact$wrapped_range <- .Internal(wrap_meta(4:1, 0L, 0L))
compact$levels <- factor(c(3, 1, NA, 3), levels = 3:1)
saveRDS(compact, "compact.rds")

columns <- tibble::tibble(
  local = as.POSIXct(c("2021-01-05 23:30", NA, "1950-07-01 00:00"), format = "%Y-%m-%d %H:%M"),
  parts = strptime(c("2021-01-05 23:30", NA, "1950-07-01 00:00"), "%Y-%m-%d %H:%M", tz = "Asia/Tokyo"),
  day = data.table::as.IDate(c("2021-01-05", NA, "9999-12-31")),
  wait = as.difftime(c(1.5, NA, 3), units = "weeks"),
  id = bit64::as.integer64(c("9007199254740993", NA, "-1")),
  named = c(a = 1, b = 2, c = 3),
  singles = list(a = 1.5, b = NULL, c = 3),
  ragged = list(1:2, 3:5, 6:7),
  pair = cbind(u = 1:3, v = 4:6),
  words = matrix(c("a", "b", NA, "d", "e", "f"), 3),
  inner = tibble::tibble(p = 7:9, q = c("x", "y", "z")),
  answer = labelled_spss(c(1, 99, -8), c(low = 1, refused = 99), na_values = 99, na_range = c(-Inf, -1)),
  code = labelled_spss(c("a", "?", NA), c(unknown = "?"), na_values = "?"),
  tagged = labelled(c(1, tagged_na("a"), 0), c(no = 0, yes = 1, refused = tagged_na("a"))),
  with_na_level = addNA(factor(c("a", NA, "b"))),
  latin = iconv(c("Zo\u00eb", "", NA), "UTF-8", "latin1")
)
saveRDS(columns, "columns.rds")
saveRDS(data.table::data.table(g = c("b", "a"), y = 2:1, key = "g"), "data_table.rds")

sides <- list(c("b", "a"), c("b", "a"))
saveRDS(list(
  N = 3L, word = "one", u = c(b = 2, a = 1), kind = c(b = "x", a = "y"), rank = factor(c(b = "hi", a = "lo")),
  means = tapply(c(1, 2, 6), c("a", "b", "b"), mean), counts = table(g = c("a", "b", "b"), h = c("x", "x", "y")),
  gaps = matrix(c(1L, NA, 3L, 4L), 2, dimnames = list(NULL, c("p", "q"))), unnamed = list(1:2, 3:4),
  general = Matrix::sparseMatrix(c(1, 2), c(2, 3), x = c(5, 6), dims = c(3, 3)),
  symmetric = Matrix::sparseMatrix(c(1, 1), c(1, 2), x = c(2, 7), symmetric = TRUE, dimnames = sides),
  pattern = Matrix::sparseMatrix(c(1, 2), c(2, 1))
), "list.rds")

d <- data.frame(y = 1:3)
add_one <- function(x) x + 1
compiled <- compiler::cmpfun(function(x) sum(x) + 1)
form <- y ~ x
save(d, add_one, compiled, form, file = "code.rda")
Point <- setClass("Point", representation(x = "numeric"))
Span <- setClass("Span", contains = "numeric", representation(days = "numeric"))
d$span <- Span(c(0, 0, 0), days = c(1, 2, 3))
saveRDS(list(d = d, point = Point(x = 1), store = list2env(list(x = 1))), "unread.rds")

survey <- tibble::tibble(
  y = c(1.5, NA, 3), town = c("Ely", "", "Z\u00fcrich"), day = as.Date(c("2021-01-05", NA, "1950-07-01")),
  ends = labelled(c(1, 3, 5), c(low = 1, high = 5))
)
write_xpt(survey, "survey.xpt")
write_sas(survey, "survey.sas7bdat")
survey$trust <- labelled(c(3, tagged_na("a"), 1), c(none = 1, some = 2, much = 3, refused = tagged_na("a")))
survey$pay <- labelled(c(10, tagged_na("b"), 30), c(unknown = tagged_na("b")))
write_dta(survey, "survey.dta")
survey$trust <- labelled_spss(c(3, 9, 1), c(none = 1, some = 2, much = 3, refused = 9), na_values = 9)
survey$pay <- labelled_spss(c(10, -8, 30), c(unknown = -8), na_range = c(-Inf, -1))
survey$town <- labelled_spss(c("Ely", "?", "Z\u00fcrich"), c(unknown = "?"), na_values = "?")
write_sav(survey, "survey.sav")
write_sav(survey, "survey.zsav", compress = "zsav")
