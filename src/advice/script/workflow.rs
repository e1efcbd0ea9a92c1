//! Reads the command lines that workflow tools write into their scripts.

use super::pattern::Pattern;
use crate::model::{Bytes, DaskWorkers};

static DASK_WORKER: Pattern =
    Pattern::new(r"\s -m \s+ (?: distributed\.cli\.dask_worker | dask_cuda\.cli ) \s .* --memory-limit \s");

/// Returns the workers that a script of dask-jobqueue starts.
pub fn dask_workers(script: &[u8]) -> Option<DaskWorkers> {
    let script = String::from_utf8_lossy(script);
    let line = script.lines().find(|line| line.contains("--memory-limit") && DASK_WORKER.is_in(line))?;
    let words = words(line);
    // The user's own arguments come last, and win.
    let value = |option: &str| Some(words.windows(2).rev().find(|pair| pair[0] == option)?[1].as_str());
    Some(DaskWorkers {
        processes: value("--nworkers").or(value("--nprocs")).map_or(Some(1), |count| count.parse().ok())?,
        threads: value("--nthreads")?.parse().ok()?,
        memory_limit: Bytes::parse(value("--memory-limit")?)?,
    })
}

/// Returns the folder that has a submitit job's files. It may hold `%j` and the like.
pub fn submitit_folder(script: &[u8]) -> Option<String> {
    words_after(script, " -m submitit.core._submit ").into_iter().next()
}

/// Returns the paths that a Snakemake job waits for, which are its inputs and some folders. A job with more than 20
/// names none.
pub fn snakemake_inputs(script: &[u8]) -> Vec<String> {
    let paths =
        words_after(script, " --wait-for-files ").into_iter().take_while(|word| !word.starts_with("--"));
    // A wrapper's code is waited for too.
    paths.filter(|path| !path.contains("/source-cache/")).collect()
}

fn words_after(script: &[u8], marker: &str) -> Vec<String> {
    let script = String::from_utf8_lossy(script);
    script.lines().find_map(|line| line.split_once(marker)).map(|(_, rest)| words(rest)).unwrap_or_default()
}

/// Splits a line at the spaces that are not quoted, and drops the quotes.
fn words(line: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut open_quote = None;
    for character in line.chars() {
        match (character, open_quote) {
            ('\'' | '"', None) => open_quote = Some(character),
            (_, Some(quote)) if character == quote => open_quote = None,
            (' ', None) => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(character)),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tools_command_lines_are_read() {
        let dask = b"module load x\n/v/python -m distributed.cli.dask_worker tcp://10.0.0.1:4 --name SLURMCluster-0 \
            --nthreads 2 --memory-limit 1.86GiB --nworkers 4 --nanny --death-timeout 60\n";
        let workers = dask_workers(dask).unwrap();
        assert_eq!((workers.processes, workers.threads, workers.memory_limit.whole_mib()), (4, 2, 1905));
        assert_eq!(dask_workers(b"duckdb --memory-limit 4GiB --nthreads 2"), None);

        let submitit = b"srun --unbuffered /v/python -u -m submitit.core._submit '/h/my logs/%j'\n";
        assert_eq!(submitit_folder(submitit).as_deref(), Some("/h/my logs/%j"));

        let snakemake =
            b"python -m snakemake --wait-for-files '/h/.snakemake/tmp.1' 'a b.fq' c.fa --latency-wait 5";
        assert_eq!(snakemake_inputs(snakemake), ["/h/.snakemake/tmp.1", "a b.fq", "c.fa"]);
    }
}
