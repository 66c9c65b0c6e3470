"""What was asked for, and what each default comes to."""
