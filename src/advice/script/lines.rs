//! A script's lines as the searches want them: whole, without comments, and with simple variables filled in.

use std::collections::HashMap;

use super::pattern::{Found, Pattern};
use crate::model::{Resource, Tie, TieKind};

/// Whatever stands for the job's number of cores is put between these two marks, under its own name.
pub const CORES_BEGIN: char = '\u{1}';
pub const CORES_END: char = '\u{2}';
const MAX_TIE_CHARS: usize = 60;
/// Longer values are not filled in, which bounds how much a script can grow.
const MAX_LITERAL_BYTES: usize = 100;

static VARIABLE: Pattern = Pattern::new(
    r#""? \$ \{ (?<array>\w+) \[[@*]\] \} "? | \$ (?: \{ (?<braced>\w+) (?: :?[-=] (?<default>[^{}]*) )? \} | (?<plain>\w+) )"#,
);
/// A program that is given the number of cores on its command line reads it as one of these.
static ARGUMENT: Pattern = Pattern::new(
    r"\b (?: sys\.argv | commandArgs\([^()]*\) | args | ARGS ) \[+ \d \]+ | \b (?:args|opts?)[.$] \w* (?:threads|workers|cpus?|cores|jobs|procs?) \b | \$[1-9]",
);
/// In `["srun", "-c", "4"]` the quotes and the comma only part the words.
static BETWEEN_LISTED_WORDS: Pattern = Pattern::new(r#"["'] \s* , \s* ["']"#);
static LISTED_LAUNCHER: Pattern = Pattern::new(r#"["'] (?:srun|mpirun|mpiexec) ["'] \s* ,"#);
static CORE_COUNT: Pattern = Pattern::new(
    r"\$? SLURM_(?:CPUS_PER_TASK|CPUS_ON_NODE|JOB_CPUS_PER_NODE) \b | \$\(nproc\) | `nproc` | sched_getaffinity\(0\)
    | \b (?:availableCores|process_cpu_count) \(\)",
);
static NAME: Pattern =
    Pattern::new(r"(?<before> [-./\x01$]? ) \b (?<name>[A-Za-z_]\w*) (?<after> \s*=[^=] | \s*<- )?");
static ASSIGNMENT: Pattern = Pattern::new(
    r#"(?: ^ | \s -[ce] \s+ ["'] ) \s* (?: (?:export|readonly|local|declare(?:\s+-\w+)?) \s+ )? (?<name>[A-Za-z_]\w*) \s* (?:=|<-) \s* (?<value>[^;=][^;]*)"#,
);
static LITERAL: Pattern =
    Pattern::new(r#"^ (?: ["'(] (?<words>[-\w.,:/=\s]+) ["')] | (?<word>[-\w.,:/=]+) ) \s* $"#);
static MESSAGE: Pattern = Pattern::new(r"^ \s* (?: echo | printf | print\( ) [^>|;&`]* $");
static SUBMISSION: Pattern = Pattern::new(r"\b sbatch \s [^;|&]*");

pub struct Line {
    /// The number of the first line that it is made of, from 1.
    pub number: u32,
    pub text: String,
}

impl Line {
    /// Returns a tie on this line. Only `words` are quoted, since the rest of a line may be private.
    pub fn tie(&self, resource: Resource, kind: TieKind, amount: Option<u64>, words: &str) -> Tie {
        let words = with_matched_brackets(&words.replace([CORES_BEGIN, CORES_END, '"', '\'', '\\'], ""));
        let text =
            words.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_TIE_CHARS).collect();
        Tie { resource, kind, amount, file: None, line: self.number, text }
    }
}

/// Drops the brackets whose other halves lie outside `words`.
fn with_matched_brackets(words: &str) -> String {
    let mut kept: Vec<char> = Vec::new();
    let mut open = Vec::new();
    for character in words.chars() {
        if "([{".contains(character) {
            open.push(kept.len());
        } else if ")]}".contains(character) && open.pop().is_none() {
            continue;
        }
        kept.push(character);
    }
    for position in open {
        kept[position] = ' ';
    }
    kept.into_iter().collect()
}

enum Value {
    Literal(String),
    CoreCount,
}

/// Whether the code is started with the job's number of cores among its arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Arguments {
    Unknown,
    HoldCoreCount,
}

/// Lines that only print a message are left out, and so are the options of any other job that is submitted.
pub fn of(script: &[u8], arguments: Arguments) -> Vec<Line> {
    let mut variables = HashMap::new();
    let mut lines = Vec::new();
    for Line { number, mut text } in joined(&String::from_utf8_lossy(script)) {
        if text.trim().is_empty() || (MESSAGE.is_in(&text) && !text.contains("$(")) {
            continue;
        }
        if LISTED_LAUNCHER.is_in(&text) {
            text = BETWEEN_LISTED_WORDS.replace(&text, |_| " ".into());
        }
        if arguments == Arguments::HoldCoreCount {
            text = ARGUMENT.replace(&text, |found| marked(found.text()));
        }
        let text = SUBMISSION.replace(&text, |_| "sbatch ".into());
        let statements = text.split_inclusive(';').map(|statement| {
            let statement = filled_in(statement, &variables);
            remember_assignments(&statement, &mut variables);
            statement
        });
        lines.push(Line { number, text: statements.collect() });
    }
    lines
}

fn marked(name: &str) -> String {
    format!("{CORES_BEGIN}{name}{CORES_END}")
}

/// Joins the lines that a backslash continues.
fn joined(script: &str) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    let mut is_continued = false;
    for (number, text) in (1..).zip(script.trim_start_matches('\u{feff}').lines()) {
        let code = without_comment(text).replace([CORES_BEGIN, CORES_END], "");
        let part = code.strip_suffix('\\').unwrap_or(&code);
        match lines.last_mut() {
            Some(line) if is_continued => line.text.push_str(part),
            _ => lines.push(Line { number, text: part.into() }),
        }
        is_continued = code.ends_with('\\');
    }
    lines
}

fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let mut is_word_start = true;
    for (at, character) in line.char_indices() {
        match character {
            '#' if is_word_start && quote.is_none() => return &line[..at],
            '"' | '\'' if quote.is_none_or(|open| open == character) => quote = quote.xor(Some(character)),
            _ => {}
        }
        is_word_start = character.is_whitespace();
    }
    line
}

fn filled_in(line: &str, variables: &HashMap<String, Value>) -> String {
    let expand = |found: &Found<'_>| {
        let name = found.part("array").or(found.part("braced")).or(found.part("plain")).unwrap_or_default();
        match (variables.get(name), found.part("default")) {
            (Some(Value::Literal(value)), _) => value.clone(),
            (Some(Value::CoreCount), _) => marked(&format!("${name}")),
            (None, Some(default)) if !name.starts_with("SLURM_") => default.into(),
            (None, Some(_)) => format!("${name}"),
            (None, None) if CORE_COUNT.is_in(name) => format!("${name}"),
            (None, None) => found.text().into(),
        }
    };
    let line = CORE_COUNT.replace(&VARIABLE.replace(line, expand), |found| marked(found.text()));
    if !variables.values().any(|value| matches!(value, Value::CoreCount)) {
        return line;
    }
    // Shell arithmetic and most other languages use a variable by its bare name.
    NAME.replace(&line, |found| {
        let name = found.part("name").unwrap_or_default();
        let is_use = found.part("before") == Some("") && found.part("after").is_none();
        if is_use && matches!(variables.get(name), Some(Value::CoreCount)) {
            marked(name)
        } else {
            found.text().into()
        }
    })
}

fn remember_assignments(line: &str, variables: &mut HashMap<String, Value>) {
    /// A script with more variables than this is data, and looking them all up would be slow.
    const MAX_VARIABLES: usize = 1000;
    for found in ASSIGNMENT.all(line) {
        let (Some(name), Some(value)) = (found.part("name"), found.part("value")) else { continue };
        let literal = LITERAL.first(value).and_then(|literal| literal.part("words").or(literal.part("word")));
        let literal = literal.filter(|text| text.len() <= MAX_LITERAL_BYTES);
        let value = if value.contains(CORES_BEGIN) {
            Some(Value::CoreCount)
        } else {
            literal.map(|text| Value::Literal(text.into()))
        };
        match value {
            Some(value) if variables.len() < MAX_VARIABLES => drop(variables.insert(name.into(), value)),
            _ => drop(variables.remove(name)),
        }
    }
}
