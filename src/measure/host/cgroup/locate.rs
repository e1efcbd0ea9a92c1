//! Finds a job's cgroups from one of its processes. Job directories are named differently from release to
//! release, so the job's is simply the parent of the step's.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{keyed, subtree};
use crate::model::Seconds;
use crate::model::counters::StepCgroups;

/// The cgroups that a process is in.
pub struct Membership(Vec<Hierarchy>);

pub enum DeviceCgroup {
    V1(PathBuf),
    V2(PathBuf),
}

impl DeviceCgroup {
    pub fn folder(&self) -> &Path {
        let (Self::V1(folder) | Self::V2(folder)) = self;
        folder
    }
}

struct Hierarchy {
    /// Empty for v2.
    controllers: String,
    mount: PathBuf,
    /// Below `mount`.
    path: PathBuf,
}

impl Hierarchy {
    fn named_from(&self, prefixes: &[&str]) -> Option<&Path> {
        let matches = |path: &&Path| {
            let name = path.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
        };
        self.path.ancestors().filter(matches).last()
    }

    fn step(&self) -> Option<PathBuf> {
        Some(self.mount.join(self.named_from(&["step_"])?))
    }
}

impl Membership {
    /// `process` is a pid, or `self`.
    pub fn of(process: impl std::fmt::Display) -> Self {
        let read = |path: &str| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        Self::parse(&read(&format!("/proc/{process}/cgroup")), &read("/proc/self/mountinfo"))
    }

    fn parse(cgroups: &str, mountinfo: &str) -> Self {
        let mounts: Vec<_> = mountinfo
            .lines()
            .filter_map(|line| {
                let (mount, source) = line.split_once(" - cgroup")?;
                let mut fields = mount.split(' ').skip(3);
                let mut source = source.split(' ');
                Some((fields.next()?, fields.next()?, source.next()? == "2", source.nth(1)?))
            })
            .collect();
        let hierarchies = cgroups.lines().filter_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let first = controllers.split(',').next()?;
            mounts.iter().rev().find_map(|&(root, mount, unified, options)| {
                let holds_it =
                    if first.is_empty() { unified } else { options.split(',').any(|option| option == first) };
                if !holds_it {
                    return None;
                }
                let path = Path::new(path).strip_prefix(root).ok()?;
                Some(Hierarchy { controllers: controllers.into(), mount: mount.into(), path: path.into() })
            })
        });
        Self(hierarchies.collect())
    }

    pub fn step(&self) -> StepCgroups {
        let hierarchy_of = |controller: &str| {
            self.0.iter().find(|hierarchy| hierarchy.controllers.split(',').any(|name| name == controller))
        };
        let with = |controller| hierarchy_of(controller)?.step();
        // The extern step is found from slurmstepd, which Slurm never puts into the step's cpuacct.
        let cpu_beside_others = || {
            let step = self.0.iter().find_map(|hierarchy| hierarchy.named_from(&["step_"]))?;
            Some(hierarchy_of("cpuacct")?.mount.join(step)).filter(|step| step.is_dir())
        };
        match with("") {
            Some(step) => StepCgroups::V2(step),
            None => StepCgroups::V1 {
                cpu: with("cpuacct").or_else(cpu_beside_others),
                memory: with("memory"),
                freezer: with("freezer"),
            },
        }
    }

    /// Returns the cgroup that decides which devices the process may open.
    pub fn device_cgroup(&self) -> Option<DeviceCgroup> {
        let folder_of = |controller: &str| {
            let holds_it =
                |hierarchy: &&Hierarchy| hierarchy.controllers.split(',').any(|name| name == controller);
            self.0.iter().find(holds_it).map(|hierarchy| hierarchy.mount.join(&hierarchy.path))
        };
        folder_of("devices").map(DeviceCgroup::V1).or_else(|| folder_of("").map(DeviceCgroup::V2))
    }

    /// The member lists that take a new child of this process out of its job.
    ///
    /// Left inside, on v2 it would be killed with its step or drain the node, and on v1 it would leak directories.
    pub fn cgroups_outside_job(&self) -> Vec<PathBuf> {
        let outside = self.0.iter().filter_map(|hierarchy| {
            if !hierarchy.controllers.is_empty() {
                // On v1 slurmstepd also sits at the job's own level.
                // Moving a lone thread spares the lock that holds up every fork and exit on the node.
                return hierarchy.named_from(&["step_", "job_"]).map(|_| hierarchy.mount.join("tasks"));
            }
            // Slurm keeps its processes that belong to no job in `system`.
            let scope = hierarchy.step()?.ancestors().nth(2)?.to_owned();
            let home = scope.join(if scope.join("system").is_dir() { "system" } else { "rightsize" });
            let _ = fs::create_dir(&home);
            Some(home.join("cgroup.procs"))
        });
        outside.collect()
    }
}

/// Reads the file `list` of a cgroup and of all below it.
fn members(cgroup: &Path, list: &str) -> Vec<u32> {
    // On v2, `slurm` holds the step's slurmstepd.
    let directories = subtree(cgroup).into_iter().filter(|directory| !directory.ends_with("slurm"));
    let lists: String =
        directories.filter_map(|directory| fs::read_to_string(directory.join(list)).ok()).collect();
    lists.lines().filter_map(|id| id.parse().ok()).collect()
}

pub struct Freezer(fs::File);

impl Freezer {
    /// v1 says `FROZEN`, `FREEZING` or `THAWED`, and v2 says 1 or 0.
    pub fn is_frozen(&self) -> bool {
        let mut first = [0];
        self.0.read_at(&mut first, 0).is_ok() && matches!(&first, b"F" | b"1")
    }
}

impl StepCgroups {
    fn step(&self) -> Option<&Path> {
        match self {
            Self::V1 { cpu, memory, freezer } => cpu.as_deref().or(memory.as_deref()).or(freezer.as_deref()),
            Self::V2(step) => Some(step),
        }
    }

    fn job(&self) -> Option<&Path> {
        self.step()?.parent()
    }

    /// Every thread of the whole job. `None` without cgroups.
    pub fn job_threads(&self) -> Option<Vec<u32>> {
        self.job_members(if matches!(self, Self::V2(_)) { "cgroup.threads" } else { "tasks" })
    }

    pub fn job_processes(&self) -> Option<Vec<u32>> {
        self.job_members("cgroup.procs")
    }

    pub fn step_processes(&self) -> Vec<u32> {
        self.step().map(|step| members(step, "cgroup.procs")).unwrap_or_default()
    }

    fn job_members(&self, list: &str) -> Option<Vec<u32>> {
        Some(members(self.job()?, list))
    }

    /// Returns `None` if Slurm does not suspend the step through these cgroups.
    pub fn freezer(&self) -> Option<Freezer> {
        let path = match self {
            Self::V1 { freezer, .. } => freezer.as_ref()?.join("freezer.state"),
            Self::V2(step) => step.join("user/cgroup.freeze"),
        };
        fs::File::open(path).ok().map(Freezer)
    }

    /// How many of the step's processes the kernel has killed for lack of memory.
    pub fn oom_kills(&self) -> u32 {
        self.oom_kills_below(|step| Some(step))
    }

    /// The same for the whole job. On v1 a step that has ended no longer counts.
    pub fn job_oom_kills(&self) -> u32 {
        self.oom_kills_below(Path::parent)
    }

    fn oom_kills_below(&self, level: fn(&Path) -> Option<&Path>) -> u32 {
        let files: Vec<PathBuf> = match self {
            // v1 counts a kill only in the victim's own cgroup.
            Self::V1 { memory, .. } => (memory.as_deref().and_then(level).into_iter().flat_map(subtree))
                .map(|path| path.join("memory.oom_control"))
                .collect(),
            Self::V2(step) => level(step).iter().map(|path| path.join("memory.events")).collect(),
        };
        files.iter().filter_map(|file| keyed(&fs::read_to_string(file).ok()?, "oom_kill")).sum::<u64>() as u32
    }

    /// The CPU time of the step's slurmstepd, where the job's cgroup counts it.
    pub fn slurm_cpu_time(&self) -> Seconds {
        let Self::V2(step) = self else { return Seconds::ZERO };
        let stat = fs::read_to_string(step.join("slurm/cpu.stat")).unwrap_or_default();
        Seconds(keyed(&stat, "usage_usec").unwrap_or(0) as f64 / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1_MOUNTS: &str = "\
30 24 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw,nsdelegate
31 24 0:27 /pod /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
32 24 0:28 / /sys/fs/cgroup/freezer rw shared:9 - cgroup cgroup rw,freezer
33 24 0:29 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory";

    #[test]
    fn v1_controllers_are_found_one_by_one_below_the_mounted_root() {
        let cgroups = "4:cpu,cpuacct:/pod/slurm/uid_1/job_7/step_0/task_3\n3:freezer:/slurm/uid_1/job_7\n2:memory:/system.slice\n0::/x";
        let membership = Membership::parse(cgroups, V1_MOUNTS);
        let cpu = Some("/sys/fs/cgroup/cpu,cpuacct/slurm/uid_1/job_7/step_0".into());
        assert_eq!(membership.step(), StepCgroups::V1 { cpu, memory: None, freezer: None });
        let cgroups_outside_job = ["/sys/fs/cgroup/cpu,cpuacct/tasks", "/sys/fs/cgroup/freezer/tasks"];
        assert_eq!(membership.cgroups_outside_job(), cgroups_outside_job.map(PathBuf::from));
    }

    #[test]
    fn a_v2_job_is_found_whatever_its_name() {
        let cgroups = "0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_batch/user/task_0/step_of_mine";
        let step = Membership::parse(cgroups, "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 none rw").step();
        assert_eq!(
            step.job(),
            Some(Path::new("/sys/fs/cgroup/system.slice/slurmstepd.scope/sEKNKTV3WPV500"))
        );
    }
}
