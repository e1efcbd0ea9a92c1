//! Finds the program that a script starts, and the files of code that it names.

use std::path::{Path, PathBuf};

use super::lines::{self, Arguments, Line};
use super::pattern::Pattern;
use super::steps::without_srun_options;

/// These only prepare for the work, or start the word that follows them.
const SET_UP: [&str; 34] = [
    ".",
    "[",
    "[[",
    "cd",
    "conda",
    "cp",
    "date",
    "do",
    "done",
    "echo",
    "else",
    "eval",
    "export",
    "fi",
    "for",
    "hostname",
    "if",
    "ln",
    "mkdir",
    "ml",
    "module",
    "nvidia-smi",
    "printf",
    "pwd",
    "rm",
    "set",
    "shopt",
    "source",
    "then",
    "trap",
    "ulimit",
    "umask",
    "unset",
    "while",
];
const PREFIXES: [&str; 7] = ["command", "env", "exec", "nice", "nohup", "stdbuf", "time"];
const MAX_FILES: usize = 8;
const MAX_NAME_CHARS: usize = 60;

static INTERPRETER: Pattern =
    Pattern::new(r"^ (?: python[\d.]* | Rscript | julia | perl | ruby | node | java | (?:ba|z)?sh ) $");
static CHANGES_FOLDER: Pattern = Pattern::new(r#"^ \s* cd \s+ ["']? (?<folder>[^"';&|\s]+)"#);
static CODE_FILE: Pattern = Pattern::new(
    r#"" (?<quoted> [^"]+ \.(?:py|sh|bash|[Rr]|jl|pl|m|gjf) ) " | (?<bare> [^\s"'=<>|;&()]+ \.(?:py|sh|bash|[Rr]|jl|pl|m|gjf) ) (?: [\s;|&)'"] | $ )"#,
);
static PYTHON_MODULE: Pattern = Pattern::new(r"\b python[\d.]* \s+ (?: -\w \s+ )* -m \s+ (?<module>[\w.]+)");
static SUBMIT_FOLDER: Pattern = Pattern::new(r"^ \$ \{? (?:SLURM_SUBMIT_DIR|PWD) \}? /?");

/// Returns the first program that does more than prepare, as its user would name it: `bwa`, `python train.py`.
pub fn program(script: &[u8]) -> Option<String> {
    program_in(&lines::of(script, Arguments::Unknown))
}

pub fn program_in(lines: &[Line]) -> Option<String> {
    let commands_of =
        |line: &Line| without_srun_options(&line.text).split([';', '&', '|']).find_map(program_of);
    Some(lines.iter().find_map(commands_of)?.chars().take(MAX_NAME_CHARS).collect())
}

fn program_of(command: &str) -> Option<String> {
    let file_name =
        |word: &str| word.trim_matches(['"', '\'']).rsplit('/').next().unwrap_or_default().to_owned();
    let is_prefix = |word: &&str| {
        word.contains('=') || word.starts_with('-') || PREFIXES.contains(&file_name(word).as_str())
    };
    let mut words = command.split_whitespace().skip_while(is_prefix);
    let name = file_name(words.next()?);
    if name.is_empty() || SET_UP.contains(&name.as_str()) {
        return None;
    }
    // Code that is given on the command line is an argument, and no name.
    let code_file = words.take_while(|word| !["-c", "-e"].contains(word)).find(|word| !word.starts_with('-'));
    Some(match code_file {
        Some(file) if INTERPRETER.is_in(&name) && !file.starts_with('<') => {
            format!("{name} {}", file_name(file))
        }
        _ => name,
    })
}

pub fn named_files(lines: &[Line]) -> Vec<String> {
    let mut folder = PathBuf::new();
    let mut files = Vec::new();
    let resolve = |folder: &Path, path: &str| match SUBMIT_FOLDER.first(path) {
        Some(prefix) => PathBuf::from(&path[prefix.text().len()..]),
        None if path.starts_with(['~', '$']) => PathBuf::from(path),
        None => folder.join(path),
    };
    for line in lines {
        if let Some(next) = CHANGES_FOLDER.first(&line.text).and_then(|found| found.part("folder")) {
            folder = resolve(&folder, next);
        }
        let paths = CODE_FILE.all(&line.text).filter_map(|found| found.part("quoted").or(found.part("bare")));
        let modules =
            PYTHON_MODULE.all(&line.text).filter_map(|found| Some(found.part("module")?.replace('.', "/")));
        let paths = paths
            .map(str::to_owned)
            .chain(modules.flat_map(|module| [format!("{module}.py"), format!("{module}/__main__.py")]));
        for path in paths.map(|path| resolve(&folder, &path).to_string_lossy().into_owned()) {
            if !files.contains(&path) && files.len() < MAX_FILES {
                files.push(path);
            }
        }
    }
    files
}
