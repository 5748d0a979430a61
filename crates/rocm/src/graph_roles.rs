//! The calls on graphs that a recording must follow. What the others do is read back when a graph is instantiated.

use crate::forms::CopyForm;

/// What a call does to a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphCall {
    /// It gives a node its parameters.
    Edit(Edited, NodeForm),
    /// `(hipGraph_t *clone, graph)`
    Clone,
    /// `(graph)`
    Destroy,
    /// `(hipGraphExec_t *, graph)`
    Instantiate,
    /// `(executable, graph)`
    Update,
    /// `(executable, node, on)`
    Enable,
    /// `(executable)`
    DestroyExecutable,
    /// `(executable, stream)`
    Launch,
}

/// Which node a call gives parameters to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edited {
    /// `(hipGraphNode_t *, graph, dependencies, count, ...)`
    New,
    /// `(node, ...)`
    InGraph,
    /// `(executable, node, ...)`
    InExecutable,
}

impl Edited {
    /// The position of the node's first parameter.
    pub fn first(self) -> usize {
        match self {
            Edited::New => 4,
            Edited::InGraph => 1,
            Edited::InExecutable => 2,
        }
    }
}

/// How a call gives a node's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeForm {
    /// As a copy call of this form gives them.
    Copy(CopyForm),
    /// `(const hipMemsetParams *)`
    Fill,
    /// `(const hipMemsetParams *)` from ROCm 7 on, and before that `(const HIP_MEMSET_NODE_PARAMS *)`.
    DriverFill,
    /// `(const hipBatchMemOpNodeParams *)`
    Values,
    /// `(const hipKernelNodeParams *)`
    Kernel,
    /// `(const hipHostNodeParams *)`
    Host,
    /// `(graph)`
    Child,
    /// `(event)`, to record.
    Record,
    /// `(event)`, to wait for.
    Wait,
    /// `(hipGraphNodeParams *)`
    Any,
}

impl GraphCall {
    pub(crate) fn of(name: &str) -> Option<GraphCall> {
        let (is_driver, rest): (bool, &str) = name
            .strip_prefix("hipDrvGraph")
            .map(|rest| (true, rest))
            .or(name.strip_prefix("hipGraph").map(|rest| (false, rest)))?;
        let (edited, node): (Edited, String) = match rest {
            "Clone" => return Some(GraphCall::Clone),
            "Destroy" => return Some(GraphCall::Destroy),
            "Instantiate" | "InstantiateWithFlags" | "InstantiateWithParams" => return Some(GraphCall::Instantiate),
            "ExecUpdate" => return Some(GraphCall::Update),
            "NodeSetEnabled" => return Some(GraphCall::Enable),
            "ExecDestroy" => return Some(GraphCall::DestroyExecutable),
            "Launch" => return Some(GraphCall::Launch),
            _ if let Some(node) = rest.strip_prefix("Add") => (Edited::New, node.into()),
            _ if !rest.contains("Set") => return None,
            _ if let Some(node) = rest.strip_prefix("Exec") => (Edited::InExecutable, node.replace("SetParams", "")),
            _ => (Edited::InGraph, rest.replace("SetParams", "")),
        };
        let form: NodeForm = match (node.as_str(), edited) {
            ("MemcpyNode", _) => NodeForm::Copy(if is_driver { CopyForm::DriverVolume } else { CopyForm::Volume }),
            ("MemcpyNode1D", _) => NodeForm::Copy(CopyForm::Linear),
            ("MemcpyNodeToSymbol", _) => NodeForm::Copy(CopyForm::ToSymbol),
            ("MemcpyNodeFromSymbol", _) => NodeForm::Copy(CopyForm::FromSymbol),
            ("MemsetNode", _) if is_driver => NodeForm::DriverFill,
            ("MemsetNode", _) => NodeForm::Fill,
            ("BatchMemOpNode", _) => NodeForm::Values,
            ("ChildGraphNode", _) => NodeForm::Child,
            ("Node", _) => NodeForm::Any,
            ("KernelNode", Edited::InExecutable) => NodeForm::Kernel,
            ("HostNode", Edited::InExecutable) => NodeForm::Host,
            ("EventRecordNodeSetEvent", Edited::InExecutable) => NodeForm::Record,
            ("EventWaitNodeSetEvent", Edited::InExecutable) => NodeForm::Wait,
            _ => return None,
        };
        Some(GraphCall::Edit(edited, form))
    }
}
