"""The output formats of a report: tables, figures and HTML pages."""
