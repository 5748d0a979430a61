CREATE TABLE rocpd_metadata AS SELECT 'schema_version' AS tag, '3' AS value;
CREATE TABLE rocpd_string(id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_string VALUES
    (0, 'UserMarker'), (1, 'hipGetDevice'), (2, 'hipLaunchKernel'), (3, 'hipMemcpyAsync'), (4, 'KernelExecution'),
    (5, 'CopyHostToDevice'), (6, '');
INSERT INTO rocpd_string SELECT 10 + kernel, name FROM names;
CREATE TABLE rocpd_ustring(id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_ustring VALUES (0, ''), (1, 'deviceId=0x7ffc70b3cfd0');
INSERT INTO rocpd_ustring SELECT 2 + n, 'step ' || n FROM rounds;

CREATE TABLE rocpd_api(id INTEGER PRIMARY KEY, pid, tid, start, end, apiName_id, args_id);
INSERT INTO rocpd_api
SELECT 3 * n + part + 1, 7, 7, t + 1000 * part, t + CASE part WHEN 0 THEN 9000 WHEN 1 THEN 1200 ELSE 7000 END,
    part + (part = 2 AND is_copy), CASE part WHEN 0 THEN 2 + n ELSE 2 - part END
FROM rounds CROSS JOIN parts;
CREATE TABLE rocpd_op(id INTEGER PRIMARY KEY, gpuId, queueId, sequenceId, start, end, description_id, opType_id);
INSERT INTO rocpd_op SELECT n + 1, 0, 1, 0, t + 10000, t + 12000 + n % 30011, iif(is_copy, 6, 10 + kernel), 4 + is_copy FROM rounds;
CREATE TABLE rocpd_api_ops AS SELECT 3 * n + 3 AS api_id, n + 1 AS op_id FROM rounds;
CREATE TABLE rocpd_kernelapi(
    api_ptr_id INTEGER PRIMARY KEY, stream, gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ, kernelName_id);
INSERT INTO rocpd_kernelapi SELECT 3 * n + 3, '0x0', 64, 1, 1, 64, 1, 1, 10 + kernel FROM rounds WHERE NOT is_copy;
CREATE TABLE rocpd_copyapi(api_ptr_id INTEGER PRIMARY KEY, stream, size);
INSERT INTO rocpd_copyapi SELECT 3 * n + 3, '0x0', 4096 FROM rounds WHERE is_copy;
