//! A job to send round the loop, and what is expected of its advice.

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub options: &'static str,
    pub script: &'static str,
    /// The names of the options in its next request, in order.
    pub changes: &'static str,
    /// The resources whose change should be held back, in order.
    pub held_back: &'static str,
    /// The rules that should fire, in alphabetical order, where the truth is known.
    pub findings: Option<&'static str>,
    /// In MiB, on the fullest node.
    pub peak: Option<f64>,
    /// Commands that make its input. They run once, outside any job.
    pub preparation: &'static str,
    pub data: Option<Data>,
    /// It does more than wait, and so must have the machine to itself.
    pub computes: bool,
    pub is_quick: bool,
    /// Other tools are scored on it. It outlasts Slurm's 30 s between polls.
    pub is_compared: bool,
}

/// A file that the job works from. It is dropped from the cache before each timed run, so that the job's own
/// memory must hold it.
#[derive(Clone, Copy)]
pub struct Data {
    pub file: &'static str,
    /// The run that the advice comes from finds the file in the cache, charged to someone else.
    pub is_warm_at_first: bool,
}

pub const fn job(name: &'static str, options: &'static str, script: &'static str) -> Workload {
    Workload {
        name,
        options,
        script,
        changes: "",
        held_back: "",
        findings: None,
        peak: None,
        preparation: "",
        data: None,
        computes: false,
        is_quick: false,
        is_compared: false,
    }
}

impl Workload {
    pub const fn changes(self, changes: &'static str) -> Self {
        Self { changes, ..self }
    }

    pub const fn holds_back(self, held_back: &'static str) -> Self {
        Self { held_back, ..self }
    }

    pub const fn finds(self, findings: &'static str) -> Self {
        Self { findings: Some(findings), ..self }
    }

    pub const fn peak(self, mib: f64) -> Self {
        Self { peak: Some(mib), ..self }
    }

    pub const fn after(self, preparation: &'static str) -> Self {
        Self { preparation, ..self }
    }

    pub const fn cold(self, file: &'static str) -> Self {
        Self { data: Some(Data { file, is_warm_at_first: false }), ..self }
    }

    pub const fn warm(self, file: &'static str) -> Self {
        Self { data: Some(Data { file, is_warm_at_first: true }), ..self }
    }

    pub const fn computes(self) -> Self {
        Self { computes: true, ..self }
    }

    pub const fn quick(self) -> Self {
        Self { is_quick: true, ..self }
    }

    pub const fn compared(self, mib: f64) -> Self {
        Self { is_compared: true, ..self.peak(mib) }
    }
}
