//! How Slurm numbers jobs and steps.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    pub raw: u32,
    /// The array's id and this task's index.
    pub array: Option<(u32, u32)>,
    /// The first component's id and this component's offset.
    pub het: Option<(u32, u32)>,
}

impl JobId {
    /// This stands for the id of something that was not a Slurm job.
    pub const NONE: Self = Self { raw: 0, array: None, het: None };

    /// Reads `123`, `123_7` or `123+1`. An array task's raw id cannot be told, and is left at the array's.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str| if digits.starts_with('+') { None } else { digits.parse::<u32>().ok() };
        let (id, part) = text.split_at(text.find(['_', '+']).unwrap_or(text.len()));
        let id = number(id).filter(|&id| id > 0)?;
        Some(match part.split_at_checked(1) {
            None => Self::plain(id),
            Some(("_", task)) => Self { array: Some((id, number(task)?)), ..Self::plain(id) },
            Some((_, offset)) => {
                Self { raw: id.checked_add(number(offset)?)?, array: None, het: Some((id, number(offset)?)) }
            }
        })
    }

    pub fn plain(raw: u32) -> Self {
        Self { raw, array: None, het: None }
    }

    /// The id that `sbatch` printed.
    pub fn submitted(self) -> u32 {
        self.array.or(self.het).map_or(self.raw, |(id, _)| id)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&match (self.array, self.het) {
            (Some((id, task)), _) => format!("{id}_{task}"),
            (_, Some((id, offset))) => format!("{id}+{offset}"),
            _ if *self == Self::NONE => "-".into(),
            _ => self.raw.to_string(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepId(pub u32);

impl StepId {
    pub const INTERACTIVE: Self = Self(0xffff_fffa);
    pub const BATCH: Self = Self(0xffff_fffb);
    pub const EXTERN: Self = Self(0xffff_fffc);
    const NAMES: [(Self, &str); 3] =
        [(Self::INTERACTIVE, "interactive"), (Self::BATCH, "batch"), (Self::EXTERN, "extern")];

    /// Whether this step is the job's script or shell, and so holds all of the node's share.
    pub fn is_script(self) -> bool {
        self == Self::BATCH || self == Self::INTERACTIVE
    }

    pub fn parse(text: &str) -> Option<Self> {
        let named = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        named.map(|&(step, _)| step).or_else(|| text.parse().ok().map(Self))
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMES.iter().find(|(step, _)| step == self) {
            Some((_, name)) => out.pad(name),
            None => self.0.fmt(out),
        }
    }
}

/// The user and groups that a job runs as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}
