"""IR to the short form: a whole file that reads back to the same math, or its lines alone."""

from fusec.write.short_form.statements import format_math, print_short

__all__ = ["format_math", "print_short"]
