-- The views that rocprofv3's users query, by its names and with its columns. The file has one guid, and a process's row
-- has its pid for an id, so neither needs a join.

CREATE VIEW processes AS
SELECT nid, machine_id, system_name, hostname, release AS system_release, version AS system_version, p.guid AS guid,
    ppid, pid, init, start, end, fini, command
FROM rocpd_info_process p JOIN rocpd_info_node n ON n.id = nid;

CREATE VIEW threads AS
SELECT p.nid AS nid, machine_id, system_name, hostname, system_release, system_version, p.guid AS guid, p.ppid AS ppid,
    pid, tid, t.start AS start, t.end AS end, name
FROM rocpd_info_thread t JOIN processes p USING (pid);

CREATE VIEW code_objects AS
SELECT c.id AS id, c.guid AS guid, c.nid AS nid, c.pid AS pid, absolute_index AS agent_abs_index, uri, load_base, load_size,
    load_delta, storage_type AS storage_type_str, NULL AS code_object_size, NULL AS storage_type, NULL AS memory_base,
    NULL AS memory_size
FROM rocpd_info_code_object c JOIN rocpd_info_agent a ON a.id = agent_id;

CREATE VIEW kernel_symbols AS
SELECT id, guid, nid, pid, code_object_id, kernel_name, display_name, kernel_object, kernarg_segment_size,
    kernarg_segment_alignment, group_segment_size, private_segment_size, sgpr_count, arch_vgpr_count, accum_vgpr_count,
    NULL AS kernel_symbol_size, id AS kernel_id, NULL AS kernel_code_entry_byte_offset,
    display_name AS formatted_kernel_name, display_name AS demangled_kernel_name, NULL AS truncated_kernel_name,
    NULL AS kernel_address
FROM rocpd_info_kernel_symbol;

-- These two are not rocprofv3's. They serve the others.
CREATE VIEW hiptracer_events AS
SELECT e.id AS event_id, string AS category, stack_id, parent_stack_id, correlation_id AS corr_id, extdata AS event_extdata,
    call_stack, line_info
FROM rocpd_event e JOIN rocpd_string s ON s.id = category_id;

CREATE VIEW hiptracer_agents AS
SELECT id AS agent_id, name AS agent_name, absolute_index AS agent_abs_index, logical_index AS agent_log_index,
    type_index AS agent_type_index, type AS agent_type
FROM rocpd_info_agent;

CREATE VIEW regions AS
SELECT r.id AS id, r.guid AS guid, category, string AS name, r.nid AS nid, r.pid AS pid, t.tid AS tid, r.start AS start,
    r.end AS end, r.end - r.start AS duration, event_id, stack_id, parent_stack_id, corr_id, event_extdata AS extdata,
    call_stack, line_info
FROM rocpd_region r JOIN hiptracer_events USING (event_id) JOIN rocpd_string s ON s.id = name_id
    JOIN rocpd_info_thread t ON t.id = r.tid;

CREATE VIEW region_args AS
SELECT r.id AS id, r.guid AS guid, nid, pid, type, name, value FROM rocpd_region r JOIN rocpd_arg USING (event_id);

CREATE VIEW events_args AS
SELECT event_id, category, stack_id, parent_stack_id, corr_id AS correlation_id, position AS arg_position, type AS arg_type,
    name AS arg_name, value AS arg_value, call_stack, line_info, extdata
FROM rocpd_arg JOIN hiptracer_events USING (event_id);

CREATE VIEW stream_args AS
SELECT a.id AS argument_id, event_id, position AS arg_position, type AS arg_type, value AS arg_value, s.id AS stream_id,
    nid, pid, s.name AS stream_name, s.extdata AS extdata
FROM rocpd_arg a JOIN rocpd_region USING (event_id) JOIN rocpd_info_stream s USING (nid, pid)
WHERE a.name = 'stream' AND s.name = CASE value WHEN '0x0' THEN 'Default Stream' ELSE 'Stream ' || value END;

CREATE VIEW samples AS
SELECT m.id AS id, m.guid AS guid, category, string AS name, k.nid AS nid, k.pid AS pid, t.tid AS tid, timestamp, event_id,
    stack_id, parent_stack_id, corr_id, event_extdata AS extdata, call_stack, line_info
FROM rocpd_sample m JOIN hiptracer_events USING (event_id) JOIN rocpd_track k ON k.id = track_id
    JOIN rocpd_string s ON s.id = name_id JOIN rocpd_info_thread t ON t.id = k.tid;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS end, 0 AS duration, event_id, stack_id,
    parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

CREATE VIEW kernels AS
SELECT d.id AS id, d.guid AS guid, t.tid AS tid, category, '' AS region, display_name AS name, d.nid AS nid, d.pid AS pid,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, code_object_id, kernel_id, dispatch_id, stream_id,
    queue_id, q.name AS queue, s.name AS stream, d.start AS start, d.end AS end, d.end - d.start AS duration,
    grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z,
    d.group_segment_size AS lds_size, d.private_segment_size AS scratch_size, arch_vgpr_count AS vgpr_count,
    accum_vgpr_count, sgpr_count, k.group_segment_size AS static_lds_size, k.private_segment_size AS static_scratch_size,
    stack_id, parent_stack_id, corr_id
FROM rocpd_kernel_dispatch d JOIN hiptracer_events USING (event_id) JOIN hiptracer_agents USING (agent_id)
    JOIN rocpd_info_kernel_symbol k ON k.id = kernel_id JOIN rocpd_info_thread t ON t.id = d.tid
    JOIN rocpd_info_queue q ON q.id = queue_id JOIN rocpd_info_stream s ON s.id = stream_id;

CREATE VIEW memory_copies AS
SELECT c.id AS id, c.guid AS guid, category, c.nid AS nid, c.pid AS pid, t.tid AS tid, c.start AS start, c.end AS end,
    c.end - c.start AS duration, string AS name, '' AS region_name, stream_id, queue_id, s.name AS stream_name,
    q.name AS queue_name, size,
    b.name AS dst_device, b.absolute_index AS dst_agent_abs_index, b.logical_index AS dst_agent_log_index,
    b.type_index AS dst_agent_type_index, b.type AS dst_agent_type, dst_address,
    a.name AS src_device, a.absolute_index AS src_agent_abs_index, a.logical_index AS src_agent_log_index,
    a.type_index AS src_agent_type_index, a.type AS src_agent_type, src_address, stack_id, parent_stack_id, corr_id
FROM rocpd_memory_copy c JOIN hiptracer_events USING (event_id) JOIN rocpd_string n ON n.id = name_id
    JOIN rocpd_info_agent a ON a.id = src_agent_id JOIN rocpd_info_agent b ON b.id = dst_agent_id
    JOIN rocpd_info_thread t ON t.id = c.tid JOIN rocpd_info_queue q ON q.id = queue_id
    JOIN rocpd_info_stream s ON s.id = stream_id;

CREATE VIEW memory_allocations AS
SELECT m.id AS id, m.guid AS guid, category, m.nid AS nid, m.pid AS pid, t.tid AS tid, m.start AS start, m.end AS end,
    m.end - m.start AS duration, type, level, agent_name, agent_abs_index, agent_log_index, agent_type_index, agent_type,
    address, size, queue_id, NULL AS queue_name, stream_id, NULL AS stream_name, stack_id, parent_stack_id, corr_id
FROM rocpd_memory_allocate m JOIN hiptracer_events USING (event_id) JOIN hiptracer_agents USING (agent_id)
    JOIN rocpd_info_thread t ON t.id = m.tid;

CREATE VIEW scratch_memory AS
SELECT id, guid, nid, pid, type AS operation, agent_name, agent_abs_index, agent_log_index, agent_type_index, agent_type,
    queue_id, tid, NULL AS alloc_flags, start, end, duration, size, address, corr_id AS correlation_id, stack_id,
    parent_stack_id, corr_id, category, '{}' AS event_extdata
FROM memory_allocations WHERE level = 'SCRATCH';

CREATE VIEW pmc_info AS
SELECT id, guid, nid, pid, agent_abs_index, is_constant, is_derived, name, description, block, expression
FROM rocpd_info_pmc JOIN hiptracer_agents USING (agent_id);

CREATE VIEW counters_collection AS
SELECT v.id AS id, v.guid AS guid, k.dispatch_id AS dispatch_id, k.kernel_id AS kernel_id, event_id,
    corr_id AS correlation_id, stack_id, parent_stack_id, k.pid AS pid, k.tid AS tid, d.agent_id AS agent_id,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, k.queue_id AS queue_id,
    grid_size_x, grid_size_y, grid_size_z, grid_x * grid_y * grid_z AS grid_size, k.name AS kernel_name,
    region AS kernel_region, workgroup_size_x, workgroup_size_y, workgroup_size_z,
    workgroup_x * workgroup_y * workgroup_z AS workgroup_size, lds_size AS lds_block_size, scratch_size, vgpr_count,
    accum_vgpr_count, sgpr_count, c.name AS counter_name, symbol AS counter_symbol, component, description, block,
    expression, value_type, pmc_id AS counter_id, value, k.start AS start, k.end AS end, is_constant, is_derived, duration,
    category, k.nid AS nid, v.extdata AS extdata, code_object_id
FROM rocpd_pmc_event v JOIN rocpd_kernel_dispatch d USING (event_id) JOIN kernels k ON k.id = d.id
    JOIN rocpd_info_pmc c ON c.id = pmc_id;

CREATE VIEW pmc_events AS
SELECT id, guid, counter_id AS pmc_id, event_id, category, kernel_name AS name, nid, pid, dispatch_id, start, end, duration,
    counter_name, value AS counter_value
FROM counters_collection;

-- Times are in microseconds here, and an average is of whole nanoseconds.
CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration, sum(duration) / count(*) / 1e3 AS average,
    1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels GROUP BY name ORDER BY 3 DESC;

CREATE VIEW top AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration, sum(duration) / count(*) / 1e3 AS average,
    1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (SELECT name, duration FROM kernels UNION ALL SELECT name, duration FROM memory_copies
    UNION ALL SELECT name, duration FROM regions)
GROUP BY name ORDER BY 3 DESC;

CREATE VIEW busy AS
SELECT agent_id, agent_type AS type, GpuTime, WallTime, 1.0 * GpuTime / WallTime AS Busy
FROM (
    SELECT agent_id, sum(end - start) AS GpuTime, max(max(end)) OVER () - min(min(start)) OVER () AS WallTime
    FROM (SELECT agent_id, start, end FROM rocpd_kernel_dispatch UNION ALL SELECT dst_agent_id, start, end FROM rocpd_memory_copy)
    GROUP BY agent_id
) JOIN hiptracer_agents USING (agent_id);
