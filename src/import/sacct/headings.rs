//! All of `sacct`'s columns, those that we have no use for included, and what a table's headings stand for.

use crate::model::{Bytes, JobState, only};
use crate::slurm::sacct::columns::Column;
use crate::slurm::values;
use crate::words::list;

/// This prints all that advice needs.
pub const FULL_COMMAND: &str =
    "sacct -P -j JOBID -o JobID,JobName,State,Start,Elapsed,Timelimit,AllocTRES,NTasks,TotalCPU,MaxRSS";

/// The columns of every release, each with its width unless that is [`USUAL_WIDTH`].
const SACCTS_COLUMNS: &str = "\
    Account AdminComment%15 AllocCPUS AllocGRES%12 AllocNodes AllocTRES AssocID%7 AveCPU AveCPUFreq \
    AveDiskRead%14 AveDiskWrite%14 AvePages AveRSS AveVMSize BlockID%16 Cluster Comment%14 Constraints%19 \
    ConsumedEnergy%14 ConsumedEnergyRaw%17 Container%19 CPUTime CPUTimeRAW DBIndex DerivedExitCode%15 \
    Elapsed ElapsedRaw Eligible%19 End%19 Exclusive ExitCode%8 Extra%19 FailedNode Flags%19 GID%6 Group%9 JobID%12 \
    JobIDRaw%12 JobName Layout%9 Licenses MaxDiskRead%12 MaxDiskReadNode%15 MaxDiskReadTask%15 \
    MaxDiskWrite%12 MaxDiskWriteNode%16 MaxDiskWriteTask%16 MaxPages%8 MaxPagesNode%12 MaxPagesTask%14 \
    MaxRSS MaxRSSNode MaxRSSTask MaxVMSize MaxVMSizeNode%14 MaxVMSizeTask%14 McsLabel%12 MinCPU MinCPUNode \
    MinCPUTask NCPUS NNodes%8 NodeList%15 NTasks%8 OriginalSLUID%14 OverSubscribe%13 Partition Planned \
    PlannedCPU PlannedCPURAW%13 Priority QOS QOSRAW%6 QOSREQ Reason%22 ReqCPUFreq ReqCPUFreqGov%13 ReqCPUFreqMax%13 \
    ReqCPUFreqMin%13 ReqCPUS%8 ReqGRES%12 ReqMem ReqNodes%8 ReqReservation%20 ReqTRES Reservation%20 \
    ReservationId%8 Reserved Restarts%8 ResvCPU ResvCPURAW SegmentSize%11 SLUID%14 Start%19 State StdErr%20 \
    StdIn%20 StdOut%20 Submit%19 SubmitLine%20 Suspended SystemComment%15 SystemCPU Timelimit TimelimitRaw \
    TotalCPU TRESUsageInAve%14 TRESUsageInMax%14 TRESUsageInMaxNode%18 TRESUsageInMaxTask%18 \
    TRESUsageInMin%14 TRESUsageInMinNode%18 TRESUsageInMinTask%18 TRESUsageInTot%14 TRESUsageOutAve%15 \
    TRESUsageOutMax%15 TRESUsageOutMaxNode%19 TRESUsageOutMaxTask%19 TRESUsageOutMin%15 \
    TRESUsageOutMinNode%19 TRESUsageOutMinTask%19 TRESUsageOutTot%15 UID%6 User%9 UserCPU WCKey WCKeyID \
    WorkDir%20";
const USUAL_WIDTH: usize = 10;
/// A warning quotes no more of a heading than this.
const MAX_QUOTED_CHARS: usize = 40;

/// Reads an item of `--format`, such as `JobName%30` or `State%-12`.
pub fn name_and_width(item: &str) -> (&str, Option<usize>) {
    let (name, width) = item.split_once('%').unwrap_or((item, ""));
    (name, width.trim_start_matches('-').parse::<u16>().ok().map(usize::from))
}

/// Returns the columns whose names begin with `start`, with their widths.
fn beginning_with(start: &str) -> impl Iterator<Item = (&'static str, usize)> {
    let start = start.strip_suffix('+').unwrap_or(start);
    let columns = SACCTS_COLUMNS.split(' ').map(name_and_width);
    columns
        .filter(move |(name, _)| {
            !start.is_empty() && name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start))
        })
        .map(|(name, width)| (name, width.unwrap_or(USUAL_WIDTH)))
}

fn exactly(heading: &str) -> Option<(&'static str, usize)> {
    beginning_with(heading).find(|(name, _)| name.len() == heading.len())
}

pub fn is_saccts(heading: &str) -> bool {
    Column::named(heading).is_some() || exactly(heading).is_some()
}

/// Returns the width that `sacct` gives a column unless it is told otherwise.
pub fn default_width(name: &str) -> usize {
    exactly(name).or_else(|| beginning_with(name).next()).map_or(USUAL_WIDTH, |(_, width)| width)
}

/// A column's value in one row.
pub struct Sample {
    pub value: String,
    pub is_of_batch_step: bool,
}

pub enum Meaning {
    Read(Column),
    Unused,
    /// The values fit each of these columns, or none.
    Unclear(Vec<&'static str>),
}

/// Tells what a heading stands for that may be only the start of a name. `sacct` cuts a heading to its column's
/// width, and leaves no mark.
pub fn meaning_of_start(heading: &str, all_headings: &[String], samples: &[Sample]) -> Meaning {
    let candidates: Vec<&str> = beginning_with(heading)
        .map(|(name, _)| name)
        .filter(|name| !all_headings.iter().any(|other| other.eq_ignore_ascii_case(name)))
        .filter(|name| samples.iter().all(|sample| could_hold(name, sample)))
        .collect();
    if !candidates.is_empty() && candidates.iter().all(|name| Column::named(name).is_none()) {
        return Meaning::Unused;
    }
    match only(candidates.iter()).and_then(|name| Column::named(name)) {
        Some(column) => Meaning::Read(column),
        None => Meaning::Unclear(candidates),
    }
}

/// A column whose values have no form that is known here could hold anything.
fn could_hold(name: &str, sample: &Sample) -> bool {
    let value = sample.value.as_str();
    let is_word = value.starts_with(char::is_alphabetic);
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    let is_size = values::size_or_marker(value.trim_end_matches(['c', 'n', '?']), Bytes(1)).is_some();
    match name {
        _ if value.is_empty() => true,
        "State" => JobState::parse(value).is_some(),
        "Submit" | "Start" | "End" | "Eligible" => {
            matches!(value, "Unknown" | "None") || value.starts_with(|c: char| c.is_ascii_digit())
        }
        "AllocNodes" | "NNodes" if sample.is_of_batch_step => value == "1",
        "AllocCPUS" | "ReqCPUS" | "NCPUS" | "AllocNodes" | "ReqNodes" | "NNodes" | "NTasks" => {
            values::decimal(value.trim_end_matches('K')).is_some()
        }
        "AllocTRES" | "ReqTRES" | "AllocGRES" | "ReqGRES" => is_word,
        _ if value.ends_with('+') => true,
        "Timelimit" => is_word || values::duration(value).is_some(),
        "TimelimitRaw" => is_word || is_number,
        "Elapsed" | "TotalCPU" | "UserCPU" | "SystemCPU" | "AveCPU" => values::duration(value).is_some(),
        "ElapsedRaw" | "MaxRSSTask" | "UID" => is_number,
        "MaxRSS" | "ReqMem" | "AveCPUFreq" => is_size,
        "MaxRSSNode" | "NodeList" => is_word,
        _ => true,
    }
}

/// Words the warning about a heading that could stand for several columns.
pub fn ambiguous(heading: &str, candidates: &[&str]) -> String {
    format!("the column {heading:?} is left out, since it could be {}; use sacct -P", candidates.join(" or "))
}

/// Words the warning about headings that are not sacct's.
pub fn not_understood(headings: &[&str]) -> Option<String> {
    let quoted = list(headings.iter().map(|heading| format!("\"{heading:.MAX_QUOTED_CHARS$}\"")));
    match headings.len() {
        0 => None,
        1 => Some(format!("the column {quoted} is not understood, and is left out")),
        _ => Some(format!("the columns {quoted} are not understood, and are left out")),
    }
}

/// Words the warning about the figures that advice needs, and that none of `columns` gives.
pub fn lacking(columns: &[Option<Column>]) -> Option<String> {
    use Column::{
        AdminComment, AllocCPUS, AllocTRES, Elapsed, ElapsedRaw, End, MaxRSS, ReqCPUS, ReqMem, ReqTRES,
        Start, State, SystemCPU, TRESUsageInMax, TRESUsageInTot, Timelimit, TimelimitRaw, TotalCPU, UserCPU,
    };
    let has = |column| columns.contains(&Some(column));
    let has_request = has(AllocTRES) || has(ReqTRES);
    // Where jobstats runs, its comment has the usage.
    let has_usage = has(TRESUsageInTot) || has(AdminComment);
    let has_substitute = [
        (State, false),
        (Elapsed, has(ElapsedRaw) || (has(Start) && has(End))),
        (Timelimit, has(TimelimitRaw)),
        (AllocCPUS, has_request || has(ReqCPUS)),
        (ReqMem, has_request),
        (TotalCPU, has_usage || (has(UserCPU) && has(SystemCPU))),
        (MaxRSS, has_usage || has(TRESUsageInMax)),
    ];
    let lacking = has_substitute.into_iter().filter(|&(column, has_other)| !has(column) && !has_other);
    let names: Vec<String> = lacking.map(|(column, _)| format!("{column:?}")).collect();
    (!names.is_empty())
        .then(|| format!("for a full report add {}, as this does: {FULL_COMMAND}", names.join(",")))
}
