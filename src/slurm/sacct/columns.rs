//! The columns of `sacct` that we read. `import` knows the names of the others.

use crate::model::only;
macro_rules! columns {
    ($($column:ident $(= $alias:literal)*,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(clippy::upper_case_acronyms, reason = "sacct's own names")]
        pub enum Column { $($column,)* }

        const NAMES: &[(Column, &str)] = &[$((Column::$column, stringify!($column)), $((Column::$column, $alias),)*)*];
        pub const COUNT: usize = [$(Column::$column,)*].len();
    };
}

columns! {
    JobID, JobIDRaw, UID, State, ExitCode, Submit, Start, End, Elapsed, ElapsedRaw, Timelimit, TimelimitRaw,
    AllocCPUS = "NCPUS", ReqCPUS, NNodes = "AllocNodes", ReqNodes, NTasks, ReqMem, ReqTRES, AllocTRES,
    TotalCPU, UserCPU, SystemCPU, AveCPU, MaxRSS, TRESUsageInTot, TRESUsageInMax,
    JobName, User, Account, Partition, QOS, Cluster, NodeList, WorkDir, SubmitLine, Comment, AdminComment, Constraints,
}

impl Column {
    /// Finds a column by its name, in any case and spacing. Fixed width may cut a name short and end it with `+`.
    pub fn named(name: &str) -> Option<Self> {
        let name: String = name.chars().filter(|c| !c.is_whitespace() && !"_-".contains(*c)).collect();
        let Some(start) = name.strip_suffix('+') else {
            return NAMES
                .iter()
                .find(|(_, known)| known.eq_ignore_ascii_case(&name))
                .map(|&(column, _)| column);
        };
        // The TRESUsage columns that we do not read begin like those that we do.
        let is_cut_from =
            |known: &str| known.len() > start.len() + 1 && known[..start.len()].eq_ignore_ascii_case(start);
        let candidates =
            NAMES.iter().filter(|(_, known)| is_cut_from(known) && !known.starts_with("TRESUsage"));
        only(candidates).map(|&(column, _)| column)
    }

    /// Whether a user chooses its content, so that it may hold the delimiter or a line break.
    pub fn is_free_text(self) -> bool {
        matches!(
            self,
            Self::JobName
                | Self::WorkDir
                | Self::SubmitLine
                | Self::Comment
                | Self::AdminComment
                | Self::Constraints
        )
    }

    pub fn is_list(self) -> bool {
        matches!(
            self,
            Self::ReqTRES
                | Self::AllocTRES
                | Self::TRESUsageInTot
                | Self::TRESUsageInMax
                | Self::NodeList
                | Self::Partition
        )
    }
}
