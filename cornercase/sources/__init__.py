"""What turns images into samples."""
