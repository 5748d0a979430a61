//! The tables that rocprofv3 and `rocpd convert` write, told apart by their columns.

use crate::error::Result;
use crate::input::Input;
use crate::table::{Column, Header, Row, Table};

/// The kinds of file, in the order that they are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Agents,
    /// The calls of one interface, or `rocpd convert`'s regions, which are those of all.
    Calls,
    Kernels,
    Counters,
    Copies,
    Memory,
    Scratch,
    PcSamples,
    /// Statistics and graph launches, which repeat what other files say.
    Summary,
}

const START: &str = "Start_Timestamp";
const END: &str = "End_Timestamp";
/// The columns that each kind must have. Releases differ in the others.
const LAYOUTS: [(Kind, &[&str]); 11] = [
    (Kind::Agents, &["Logical_Node_Id", "Agent_Type"]),
    (Kind::Calls, &["Domain", "Function", "Correlation_Id", START, END]),
    (Kind::Counters, &["Counter_Name", "Counter_Value", "Dispatch_Id", "Kernel_Name"]),
    (Kind::Kernels, &["Kernel_Name", "Kind", "Agent_Id", START, END]),
    (Kind::Kernels, &["Kernel_Name", "Kind", "Agent_Id", "START_TS", "END_TS"]),
    (Kind::Copies, &["Direction", "Source_Agent_Id", START, END]),
    (Kind::Scratch, &["Alloc_Flags", "Operation", START]),
    (Kind::Memory, &["Allocation_Size", "Operation", "Address", START, END]),
    (Kind::PcSamples, &["Sample_Timestamp", "Exec_Mask", "Instruction"]),
    (Kind::Summary, &["TotalDurationNs", "MinNs", "StdDev"]),
    (Kind::Summary, &["Kernel_Dispatch_Count", "Graph_Exec_Id", START]),
];

/// A file of a known layout.
#[derive(Clone, Copy)]
pub struct CsvFile<'a> {
    pub kind: Kind,
    pub input: &'a Input,
    required: &'static [&'static str],
}

impl<'a> CsvFile<'a> {
    pub fn recognise(input: &'a Input) -> Option<CsvFile<'a>> {
        let (kind, required) = LAYOUTS.into_iter().find(|(_, names)| Header::find(input, names).is_some())?;
        Some(CsvFile { kind, input, required })
    }

    pub fn header(&self) -> Option<Header> {
        Header::find(self.input, self.required)
    }

    pub fn has_events(&self) -> bool {
        !matches!(self.kind, Kind::Agents | Kind::PcSamples | Kind::Summary)
    }

    pub fn open(&self) -> Result<(Table<'a>, Columns)> {
        let table = Table::open(self.input, self.required)?;
        let columns = Columns::of(&table.header);
        Ok((table, columns))
    }

    /// Goes through its rows, without reporting what is passed over.
    pub fn survey(&self, mut each: impl FnMut(Row, &Columns) -> Result<()>) -> Result<()> {
        let (mut table, columns) = self.open()?;
        while let Some(row) = table.next_row()? {
            each(row, &columns)?;
        }
        Ok(())
    }

    /// The interface of its first call, such as `HIP`.
    pub fn interface(&self) -> Option<String> {
        let (mut table, columns) = self.open().ok().filter(|_| self.kind == Kind::Calls)?;
        let row: Row = table.next_row().ok()??;
        word(row, columns.domain).split('_').next().map(String::from)
    }
}

/// The one column without which a table is not taken for one of rocprofv3's.
pub fn missing_column(input: &Input) -> Option<&'static str> {
    LAYOUTS.into_iter().filter(|(_, names)| names.len() > 3).find_map(|(_, names)| {
        let without = |missing: &str| names.iter().copied().filter(|&name| name != missing).collect::<Vec<&str>>();
        names.iter().copied().find(|missing| Header::find(input, &without(missing)).is_some())
    })
}

macro_rules! columns {
    ($($field:ident: $($name:literal)|+,)*) => {
        /// The columns of all kinds. A table lacks most of them.
        pub struct Columns { $(pub $field: Column,)* pub grid: [Column; 4], pub workgroup: [Column; 4] }

        impl Columns {
            fn of(header: &Header) -> Columns {
                let sides = |name: &str| ["_X", "_Y", "_Z", ""].map(|side| header.column(&format!("{name}{side}")));
                Columns {
                    $($field: header.any_column(&[$($name),+]),)*
                    grid: sides("Grid_Size"),
                    workgroup: sides("Workgroup_Size"),
                }
            }
        }
    };
}

columns! {
    // In its file of counters, the `rocpd convert` of ROCm 7.0 heads the guid `Pid`.
    guid: "Guid" | "Pid",
    pid: "Process_Id", tid: "Thread_Id", correlation: "Correlation_Id",
    start: "Start_Timestamp" | "START_TS", end: "End_Timestamp" | "END_TS",
    domain: "Kind" | "Domain", function: "Function",
    agent: "Agent_Id" | "Destination_Agent_Id", source: "Source_Agent_Id", queue: "Queue_Id", stream: "Stream_Id",
    dispatch: "Dispatch_Id", kernel: "Kernel_Name",
    vgprs: "VGPR_Count" | "Arch_VGPR_Count", agprs: "Accum_VGPR_Count", sgprs: "SGPR_Count",
    lds: "LDS_Block_Size" | "Group_Segment_Size", scratch: "Scratch_Size" | "Private_Segment_Size",
    counter: "Counter_Name", value: "Counter_Value", operation: "Operation" | "Direction",
    address: "Address", bytes: "Allocation_Size",
    node: "Node_Id", logical_node: "Logical_Node_Id", node_type: "Agent_Type",
    target: "Name", product: "Product_Name", units: "Cu_Count",
}

/// The file of counters gives only the product of the three sides.
pub fn sides(row: Row, [x, y, z, product]: [Column; 4]) -> Result<Option<[u32; 3]>> {
    let first: Option<u32> = row.small(x)?.or(row.integer(product)?.and_then(|product| product.try_into().ok()));
    let [y, z] = [row.small(y)?, row.small(z)?].map(|side| side.unwrap_or(1));
    Ok(first.map(|x| [x, y, z]))
}

pub fn word<'a>(row: Row<'a>, column: Column) -> &'a str {
    row.text(column).unwrap_or_default().trim()
}
