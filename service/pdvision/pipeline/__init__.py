"""What tasks share: their declaration, options, inputs, jobs and reports."""
