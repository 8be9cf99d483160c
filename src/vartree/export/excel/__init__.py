"""Export of a model as an Excel workbook."""
