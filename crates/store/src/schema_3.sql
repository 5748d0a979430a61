-- What format version 3 adds to the storage. A reader gives an older capture these tables, empty and temporary.

-- What another tool's file says beyond our columns, as a JSON object. It is about a dispatch if Dispatch is set, about
-- the range with this Thread, Start and Duration if those are set, and else about the process.
CREATE TABLE raw_attributes(Process INT, Dispatch INT, Thread INT, Start INT, Duration INT, Json TEXT);
-- For imported copies: whether the host's side was pageable, and a number that uploads of equal bytes share.
-- A recording works both out from its steps.
CREATE TABLE raw_copy_sources(Copy INTEGER PRIMARY KEY, Pageable INT, Content INT);

-- The HIP runtime of each process. Major and Minor are its version.
CREATE TABLE raw_runtimes(Process INTEGER PRIMARY KEY, Major INT, Minor INT, Library TEXT);
