//! Finds code that works something out from the size of the allocation.
//!
//! Using the number of cores as a number of threads is good practice, and is no tie.

use super::lines::Line;
use super::pattern::Pattern;
use crate::model::{Resource, Tie, TieKind};

/// This is the number of cores, past any quotes and brackets, with something taken off, divided or compared.
/// In `-p $N -1 reads.fq` the minus begins another option, and in `$N/file` the slash is part of a path.
static SHRINKS_CORES: Pattern = Pattern::new(
    r#"\x01 [^\x02]* \x02 ["'\\]* (?: \s*,[^()\[\]]{0,12} [)\]] )? ["')\]}]*
    (?: (?: \s+ (?: - | //? | %/?%? | >> | [<>]= | -(?:lt|le|gt|ge|eq|ne) ) \s+ | (?: - | //? | %/?%? ) \s* ) \d+
        | \s+ (?: - | //? | %/?%? ) \s+ [\w$]+ )"#,
);
static IN_SHELL_ARITHMETIC: Pattern = Pattern::new(r"\(\( [^)]* \x01 [^\x02]* \x02 [^)]*? [-/%<>] [^)]* \)*");
static IN_A_CALCULATOR: Pattern = Pattern::new(
    r"\x01 [^\x02]* \x02 [^|;]* \| \s* (?:awk|bc) \b | \b awk \s+ -v \s* \w+= .? \x01 [^\x02]* \x02",
);
static READS_TIME_LIMIT: Pattern = Pattern::new(
    r"\b SLURM_JOB_END_TIME \b | \b squeue \s [^|;]* (?: % \.? \d* [lLe] | (?i:TimeLeft|TimeLimit|EndTime) ) \b | \b scontrol \s .* \b (?:TimeLimit|EndTime) \b",
);
static WORKERS: Pattern = Pattern::new(
    r#"(?: \b xargs \s (?:[^|;]*?\s)? (?: -\w*P | --max-procs ) | \b ThreadPool \w* \( (?: \w+ \s* = )? [\w(.\["']* | \b aria2c \s [^|;]*? -[jx] )
    [=\s"']* \x01 [^\x02]* \x02
    | (?: ^ | [|;&] ) \s* parallel \s (?: [^|;]*? \x01 [^\x02]* \x02 )?"#,
);
static FIXED_WORKERS: Pattern = Pattern::new(r"\b parallel \s [^|;]*? (?: -j | --jobs ) [=\s]* \d+ (?:\s|$)");
static READS_MEMORY: Pattern =
    Pattern::new(r"\$? SLURM_MEM_PER_(?:NODE|CPU|GPU) \b | (?:^|\s) (?:-S\s*|--buffer-size=) \d+%");
static HEAP_SHARE: Pattern = Pattern::new(r"-XX:MaxRAM(?:Percentage|Fraction) \S*");
/// Without `-Xmx`, a JVM's heap is a quarter of the job's memory.
static JAVA: Pattern = Pattern::new(r"(?: ^ | [\s/;|&(] ) java \s+ (?: [^-\s] | -[^v-] | --[^v] )");

pub fn ties(lines: &[Line]) -> Vec<Tie> {
    let has_fixed_heap = lines.iter().any(|line| line.text.contains("-Xmx"));
    let mut ties = Vec::new();
    for line in lines {
        let text = line.text.as_str();
        if let Some(found) = SHRINKS_CORES
            .first(text)
            .or_else(|| IN_SHELL_ARITHMETIC.first(text))
            .or_else(|| IN_A_CALCULATOR.first(text))
        {
            ties.push(line.tie(Resource::Cores, TieKind::Arithmetic, None, found.text()));
        }
        if let Some(found) = WORKERS.first(text)
            && !FIXED_WORKERS.is_in(text)
        {
            ties.push(line.tie(
                Resource::Cores,
                TieKind::Workers,
                None,
                found.text().trim_start_matches(['|', ';', '&']),
            ));
        }
        if let Some(found) = READS_MEMORY.first(text) {
            ties.push(line.tie(Resource::Memory, TieKind::Arithmetic, None, found.text()));
        }
        if let Some(found) = READS_TIME_LIMIT.first(text) {
            ties.push(line.tie(Resource::Time, TieKind::Arithmetic, None, found.text()));
        }
        if let Some(found) = HEAP_SHARE.first(text) {
            ties.push(line.tie(Resource::Memory, TieKind::DefaultHeap, None, found.text()));
        } else if !has_fixed_heap && !text.trim_start().starts_with("module ") && JAVA.is_in(text) {
            ties.push(line.tie(Resource::Memory, TieKind::DefaultHeap, None, "java without -Xmx"));
        }
    }
    ties
}
