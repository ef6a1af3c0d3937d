"""Parquet folders in and out, for the command line and for jobs.

Planning reads only the files' footers, and cuts the rows into parts. Any process can then read one
part's rows and write that part. The destination is the truth: a part that is there is done.
"""
