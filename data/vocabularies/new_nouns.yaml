# Copy a file in this folder to add a test. Each word or phrase is swapped throughout the prompt.
words:
  key: chair
  ball: table
  box: car
