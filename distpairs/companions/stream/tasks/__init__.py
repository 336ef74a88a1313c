"""One module for each task: `flat-field-correct` is flat_field_correct.py."""
