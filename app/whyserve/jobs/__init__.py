"""Long work, in short chunks.

A job's folder on the registry volume is the truth: its request, rows, results and end. Its
schedule, in SQLite or Redis, says only who holds which chunk, and is rebuilt if it is lost.
A message to a worker is a hint, and may be lost or repeated.
"""
