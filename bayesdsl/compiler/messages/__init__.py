"""The wording of the compiler's errors and warnings, apart from the checks that give them."""
