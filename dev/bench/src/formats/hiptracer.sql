CREATE TABLE Events(Id INTEGER PRIMARY KEY, Name, Rc, Stream);
INSERT INTO Events
SELECT 3 * n + part, CASE WHEN part < 2 THEN 'hipGetDevice' WHEN is_copy THEN 'hipMemcpy' ELSE 'hipLaunchKernel' END, 0, 0
FROM rounds CROSS JOIN parts;
CREATE TABLE EventLaunch(Id INTEGER PRIMARY KEY, KernelName, NumX, NumY, NumZ, DimX, DimY, DimZ, SharedMem);
INSERT INTO EventLaunch SELECT 3 * n + 2, name, 64, 1, 1, 64, 1, 1, 0 FROM rounds CROSS JOIN names USING (kernel) WHERE NOT is_copy;
CREATE TABLE EventMemcpy(Id INTEGER PRIMARY KEY, Dst, Src, Size, Kind);
INSERT INTO EventMemcpy SELECT 3 * n + 2, 4096 * n, 4096, 4096, 1 FROM rounds WHERE is_copy;
CREATE TABLE EventMalloc(Id INTEGER PRIMARY KEY, Ptr, Size);
CREATE TABLE EventFree(Id INTEGER PRIMARY KEY, Ptr);
