"""Reading and writing the workbooks of filing. All of it is slow, needs no database, and runs in a worker."""
