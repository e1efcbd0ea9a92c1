//! Finds sizes that are written into a command or a program, such as `OMP_NUM_THREADS=6` and `-Xmx7g`.

use super::lines::Line;
use super::pattern::Pattern;
use super::steps::without_srun_options;
use crate::model::{Bytes, Resource, Tie, TieKind};

static THREADS: Pattern = Pattern::new(
    r#"(?: \b (?: \w+_NUM_THREADS | \w+_MAX_THREADS | GOMAXPROCS | (?:SRUN|SLURM)_CPUS_PER_TASK \x02? ) \s* ["']? \]? \s* =
        | (?:^|\s) --? (?i: (?: (?:n|num|max) [-_]? )? (?:threads?|cpus?|cores|jobs|workers|processes|procs?) | cpus-per-task | nt | ntomp | runThreadN | parallel ) [=\s]
        | \b (?: n_jobs | max_workers | num_workers | n_workers | processes | mc\.cores | n_?threads? | num_threads | (?i:nprocshared) ) \s* =
        | \b (?: Pool | \w+PoolExecutor | makeCluster | makeForkCluster | registerDoParallel | set_num_threads | setDTthreads | parpool ) \(
        | \b (?: xargs \s [^|;]*? -P | (?:parallel|make|ninja) \s [^|;]*? -j )
    ) \s* ["']? (?<count>\d+) \b"#,
);
static SHORT_OPTION: Pattern = Pattern::new(r#"(?:^|\s) -[tTpPjc@] \s* ["']? (?<count>\d+) \b"#);
static MEMORY: Pattern = Pattern::new(
    r#"(?: -Xm[xs]
        | (?:^|\s) --? (?i: [\w-]* (?:mem|memory|ram) (?:[-_]?(?:limit|size))? | buffer-size | heap-size(?:-hint)? ) [=\s]
        | (?:^|\s) -[Sm]
        | (?i: %mem | \b memory_limit | \b max_memory ) \s* =
    ) \s* ["']? (?<size> \d+ (?:\.\d+)? (?i: [kmgt] (?:i?b)? ) ) \b"#,
);
static NODE_HEAP: Pattern = Pattern::new(r"--max[-_]old[-_]space[-_]size = (?<mib>\d+)");
static GPU_COUNT: Pattern = Pattern::new(
    r#"(?: -- (?: nproc[-_]per[-_]node | (?:n|num)[-_]?gpus? | gpus | devices | num[-_]processes | tensor[-_]parallel[-_]size ) [=\s]
        | \b (?: tensor_parallel_size | num_gpus | devices ) \s* =
    ) \s* ["']? (?<count>\d+) (?: [^,\w] | ,\s | $ )"#,
);
static GPU_NUMBERS: Pattern = Pattern::new(
    r#"(?: \b cuda: | /(?:device:)?(?:GPU|gpu): | \b (?:set_device|Device|cuda) \( | \b device_ids \s* = \s* \[
        | _VISIBLE_DEVICES ["']? \]? \s* = \s*
        | (?:^|\s) --? (?: gpu | device | (?:gpu|device)[-_]ids? ) [=\s]
    ) ["']? (?<numbers> \d+ (?: ,\s?\d+ )* ) \b
    | -- (?:gpus|devices) [=\s] ["']? (?<list> \d+ (?:,\d+)+ )"#,
);

pub fn ties(line: &Line) -> Vec<Tie> {
    let text = without_srun_options(&line.text);
    let mut ties = Vec::new();
    for (pattern, kind) in [(&THREADS, TieKind::Size), (&SHORT_OPTION, TieKind::PossibleSize)] {
        for found in pattern.all(&text).filter(|found| found.number("count") > Some(1)) {
            ties.push(line.tie(Resource::Cores, kind, found.number("count"), found.text()));
        }
    }
    for found in MEMORY.all(&text) {
        let size = found.part("size").and_then(Bytes::parse);
        ties.push(line.tie(Resource::Memory, TieKind::Size, size.map(|size| size.0), found.text()));
    }
    for found in NODE_HEAP.all(&text) {
        ties.push(line.tie(
            Resource::Memory,
            TieKind::Size,
            found.number("mib").map(|mib| Bytes::mib(mib).0),
            found.text(),
        ));
    }
    for found in GPU_COUNT.all(&text) {
        let words = found.text().trim_end_matches(|last: char| !last.is_ascii_digit());
        ties.push(line.tie(Resource::Gpus, TieKind::Size, found.number("count"), words));
    }
    for found in GPU_NUMBERS.all(&text) {
        let numbers = found.part("numbers").or(found.part("list")).unwrap_or_default().split(',');
        let highest = numbers.filter_map(|number| number.trim().parse::<u32>().ok()).max();
        ties.push(line.tie(
            Resource::Gpus,
            TieKind::Size,
            highest.map(|number| u64::from(number) + 1),
            found.text(),
        ));
    }
    ties
}
