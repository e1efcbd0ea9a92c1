//! What a job's script says that bears on its next request.

use sha2::{Digest, Sha256};

use super::{Bytes, DaskWorkers, Resource};

/// A name with this many hexadecimal digits in a row was made up by a program.
const RANDOM_DIGITS: usize = 12;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptFacts {
    /// The SHA-256 of the script without its `#SBATCH` lines, in hexadecimal. It is empty if the body
    /// that ran is not known, and the ties are those of the script as it is now.
    pub body_hash: String,
    /// The program that the script starts, which tells one generated script from another.
    pub program: Option<String>,
    /// The value of the script's own `--array`, which a command line can override.
    pub array: Option<String>,
    pub ties: Vec<Tie>,
    pub dask_workers: Option<DaskWorkers>,
    /// The function that a job of submitit calls.
    pub function: Option<String>,
    /// The size of all the input files of a job of Snakemake.
    pub input_size: Option<Bytes>,
}

impl ScriptFacts {
    pub fn known_body(&self) -> Option<&str> {
        Some(self.body_hash.as_str()).filter(|hash| !hash.is_empty())
    }

    /// Whether the two are known to be of different bodies.
    pub fn has_other_body_than(&self, other: &Self) -> bool {
        self.known_body().zip(other.known_body()).is_some_and(|(ours, theirs)| ours != theirs)
    }
}

/// A line that depends on how much of a resource the job is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Tie {
    pub resource: Resource,
    pub kind: TieKind,
    /// How much the line takes for granted: a count of GPUs or cores, or bytes of memory.
    pub amount: Option<u64>,
    /// The file that the line is in, if that is one which the script names and not the script itself.
    pub file: Option<String>,
    /// The line's number, from 1.
    pub line: u32,
    /// The words that make the tie, such as `srun -c 8`.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TieKind {
    /// A program is told to use `amount`: threads for each task, or memory or GPUs on each node.
    Size,
    /// A short option has the value `amount`. It is taken for a size only if the job's own figures agree.
    PossibleSize,
    /// `srun` or `mpirun` starts work on `amount` cores in all.
    TotalCores,
    /// `srun` gives a step its own share: `amount` for each task or node. Without an amount, the share is
    /// not known or several steps run side by side.
    StepShare,
    /// Several steps run side by side on whatever cores the job has.
    ConcurrentSteps,
    /// The script computes with the size of the allocation, as in `SLURM_CPUS_PER_TASK - 1`.
    Arithmetic,
    /// Java is started without `-Xmx` or with a share, so its heap follows the job's memory.
    DefaultHeap,
    /// As many workers are started as the job has cores, and they may spend their time waiting.
    Workers,
    /// A `#PBS` or `#BSUB` line sets the resource, and overrides any `#SBATCH` line.
    ForeignDirective,
    /// An `#SBATCH` line comes after the first command, where `sbatch` does not read it.
    IgnoredDirective,
    /// The script only feeds another script to `sbatch`, and that one sets the resource.
    InnerScript,
    /// A later release found a tie of a kind that this one does not know.
    Unknown,
}

/// Returns the SHA-256 of `parts` put end to end, in hexadecimal.
pub fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}

/// Whether a program chose the script's name, as `mktemp`, Python's `tempfile` and submitit do.
pub fn is_generated(path: &str) -> bool {
    let file_name = path.rsplit('/').next().unwrap_or_default();
    let is_random = |part: &str, length| {
        part.len() == length && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let stem = file_name.strip_suffix(".sh").unwrap_or(file_name);
    let is_temporary = stem.strip_prefix("tmp").is_some_and(|rest| {
        is_random(rest, 8) || rest.strip_prefix('.').is_some_and(|rest| is_random(rest, 10))
    });
    let is_hash = |digits: &str| {
        digits.len() >= RANDOM_DIGITS && digits.contains(|digit: char| digit.is_ascii_alphabetic())
    };
    is_temporary
        || path.starts_with("/dev/")
        || file_name.split(|character: char| !character.is_ascii_hexdigit()).any(is_hash)
}
