//! The programs that ran on one node. Their names are the user's private data.

use super::{Bytes, Seconds};

/// The programs that mattered most. What they do not account for was too brief to see, or too small to keep.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Programs {
    /// They are in the order that they started.
    pub named: Vec<Program>,
    /// The most memory that came and went without any of them explaining it.
    pub other_memory_peak: Option<Bytes>,
}

/// All the processes that had one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// What its user would call it, such as `bwa mem` or `python train.py`.
    pub name: String,
    pub role: Role,
    /// The times in which it ran, in order. There is at least one.
    pub stints: Vec<Stint>,
    /// The longest that any one of its processes ran.
    pub longest_life: Seconds,
    /// The most processes that it had at once.
    pub processes: u32,
    /// The most of those that `srun` or `mpirun` had started.
    pub ranks: u32,
    pub heap: Heap,
    /// The GPUs that the driver listed its processes on, by their numbers on the node.
    pub gpus: Vec<u32>,
    /// The most that it held on all of them together.
    pub gpu_memory_peak: Option<Bytes>,
    /// It held the largest part of the node's memory peak.
    pub made_peak: bool,
    /// The kernel killed one of its processes for lack of memory.
    pub was_killed: bool,
}

/// One stretch of time in which a program ran. Its ends count from the start of the node's sampling.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stint {
    pub from: Seconds,
    pub to: Seconds,
    /// For this much of the time between them it did not run, since the stint stands for several.
    pub paused: Seconds,
    pub cpu_time: Seconds,
    /// Pages that its processes share count once. The files that it had mapped count too, as they do in `top`.
    pub memory_peak: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Work,
    /// It is there to start other programs, as a shell or `mpirun` is.
    Launcher,
    /// A person works in it, as in Jupyter or VS Code.
    Workbench,
    /// A notebook's kernel, which runs what a person or a [`Role::NotebookRunner`] sends it.
    Kernel,
    NotebookRunner,
}

/// How far a runtime lets its heap grow. Its use so far does not show that.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Heap {
    /// The largest size that one of its processes was told, as by `-Xmx`.
    pub fixed: Option<Bytes>,
    /// The smallest share of the job's memory limit that one of its processes took for the size.
    pub share_of_limit: Option<f32>,
    /// One of its processes sized its heap by a file, which is not read, or by the node. It may have any size.
    pub is_hidden: bool,
}

impl Heap {
    /// Returns a heap that asks as much of the job's memory as either does.
    pub fn covering(self, other: Self) -> Self {
        Self {
            fixed: self.fixed.max(other.fixed),
            is_hidden: self.is_hidden || other.is_hidden,
            share_of_limit: self.share_of_limit.into_iter().chain(other.share_of_limit).reduce(f32::min),
        }
    }

    pub fn is_known(self) -> bool {
        self != Self::default()
    }
}

impl Stint {
    pub fn length(&self) -> Seconds {
        self.to - self.from
    }

    pub fn run_time(&self) -> Seconds {
        self.length() - self.paused
    }

    /// Returns the share of its length in which it ran.
    pub fn duty(&self) -> f64 {
        self.run_time().share_of(self.length()).unwrap_or(1.0)
    }

    pub fn overlap(&self, other: &Self) -> Seconds {
        self.to.min(other.to) - self.from.max(other.from)
    }

    pub fn cores(&self) -> f64 {
        self.cpu_time.share_of(self.run_time()).unwrap_or(0.0)
    }

    /// Returns one stint that spans both and has the work of both.
    pub fn joined(&self, other: &Self) -> Self {
        let gap = self.from.max(other.from) - self.to.min(other.to);
        // Stints that ran side by side are taken to have paused together.
        let are_apart = self.overlap(other) == Seconds::ZERO;
        Self {
            from: self.from.min(other.from),
            to: self.to.max(other.to),
            paused: if are_apart { self.paused + gap + other.paused } else { self.paused.max(other.paused) },
            cpu_time: self.cpu_time + other.cpu_time,
            memory_peak: self.memory_peak.max(other.memory_peak),
        }
    }

    /// Returns one stint that spans them all.
    pub fn whole<'a>(stints: impl IntoIterator<Item = &'a Self>) -> Self {
        stints.into_iter().copied().reduce(|whole, stint| whole.joined(&stint)).unwrap_or_default()
    }
}

impl Program {
    pub fn whole(&self) -> Stint {
        Stint::whole(&self.stints)
    }

    pub fn is_java(&self) -> bool {
        self.name.split(' ').next() == Some("java")
    }
}
