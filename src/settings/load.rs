//! Reads the settings file and the plugstack line.
//!
//! A wrong setting is reported and keeps its default, unless it may have been meant to hold us back. That, and a
//! file that cannot be read or parsed, fails towards doing less.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::de::{DeTable, DeValue};

use super::{Destination, GpuSampling, IdleAction, Settings};
use crate::settings::Setting;
use crate::sys::lines::read_small;

const DEFAULT_FILE: &str = "/etc/slurm/rightsize.toml";
/// A key with this many letters added, dropped, changed or swapped is still known.
const MAX_TYPOS: usize = 2;

/// What was found where the settings file should be.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingsFile {
    pub path: String,
    /// It is empty where the site has no file, and an error says why one cannot be read.
    pub text: Result<String, String>,
}

impl SettingsFile {
    fn named(arguments: &[String]) -> Option<&str> {
        arguments.iter().rev().find_map(|argument| argument.strip_prefix("config="))
    }

    pub fn path(arguments: &[String]) -> &str {
        Self::named(arguments).unwrap_or(DEFAULT_FILE)
    }

    /// It waits for as long as the file system does.
    pub fn read(arguments: &[String]) -> Self {
        let path = Self::path(arguments);
        let is_optional = || Self::named(arguments).is_none() && !Path::new(path).is_symlink();
        let text = match read_small(Path::new(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && is_optional() => Ok(String::new()),
            text => text.map_err(|error| error.to_string()),
        };
        Self { path: path.into(), text }
    }

    pub fn unreadable(path: &str, cause: &str) -> Self {
        Self { path: path.into(), text: Err(cause.into()) }
    }
}

/// What holds in place of a setting that is wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fallback {
    Default,
    /// Whatever the rest of the settings say.
    Rest,
    AllOff,
    NoOutput,
    NoAccounting,
    GpusOptIn,
    NoAuto,
    NoCancelling,
    NoSiteStore,
    NoMail,
}

impl Fallback {
    /// A key counts even if it is a little misspelt, or has slipped into a table by being added at the file's end.
    fn for_key(key: &[&str]) -> Self {
        let is_a_rules_switch = matches!(key, ["rules", _, "enabled"]);
        let ends = [key.first(), key.last()].map(|word| word.map(|word| word.to_ascii_lowercase()));
        let means = |name: &str| {
            let is_like =
                |word: &String| word.starts_with(name) || strsim::osa_distance(word, name) <= MAX_TYPOS;
            ends.iter().flatten().any(is_like)
        };
        let is_about_cancelling = |word: &String| {
            let (head, _) = word.split_once(['_', '-']).unwrap_or((word, ""));
            (strsim::osa_distance(head, "idle") <= 1 && word != "idle_warning") || word.contains("exempt")
        };
        if is_a_rules_switch {
            Self::Default
        } else if ends.iter().flatten().any(is_about_cancelling) {
            Self::NoCancelling
        } else if ["enable", "disable", "partition"].into_iter().any(means) {
            Self::AllOff
        } else if means("output") {
            Self::NoOutput
        } else if means("accounting") {
            Self::NoAccounting
        } else if means("gpu_sampling") || means("gpu_sample") {
            Self::GpusOptIn
        } else if means("auto") {
            Self::NoAuto
        } else if means("site_store_user") {
            Self::NoSiteStore
        } else if means("digest") {
            Self::NoMail
        } else {
            Self::Default
        }
    }

    fn apply(self, settings: &mut Settings) {
        match self {
            Self::Default | Self::Rest => {}
            Self::AllOff => settings.enabled = false,
            Self::NoOutput => settings.output = Destination::Off,
            Self::NoAccounting => settings.accounting = false,
            Self::GpusOptIn => settings.gpu_sampling = GpuSampling::OptIn,
            Self::NoCancelling => settings.idle.action = IdleAction::Warn,
            Self::NoSiteStore => settings.site_store.directory = None,
            Self::NoMail => settings.digest.may_send = false,
            Self::NoAuto => settings.auto = false,
        }
    }

    fn consequence(self) -> &'static str {
        match self {
            Self::Default => "the default applies",
            Self::Rest => "it is ignored",
            Self::AllOff => "rightsize is off until that is mended",
            Self::NoOutput => "no summary is written until that is mended",
            Self::NoAccounting => "slurmdbd is not asked until that is mended",
            Self::NoAuto => "--rightsize-auto is not honoured until that is mended",
            Self::NoCancelling => "no idle job is cancelled until that is mended",
            Self::NoSiteStore => "the site's store is not used until that is mended",
            Self::NoMail => "no digest is sent until that is mended",
            Self::GpusOptIn => "GPUs are sampled only for jobs that ask, until that is mended",
        }
    }
}

struct Problem {
    /// Where it is, and what is wrong.
    description: String,
    fallback: Fallback,
}

impl Settings {
    /// `arguments` are the words after the plugin's path in `plugstack.conf`; they override the file.
    /// Also returns a line for each problem.
    pub fn load(arguments: &[String]) -> (Self, Vec<String>) {
        Self::of(&SettingsFile::read(arguments), arguments)
    }

    pub fn of(file: &SettingsFile, arguments: &[String]) -> (Self, Vec<String>) {
        let mut settings = Self::default();
        let mut problems = match &file.text {
            Ok(text) => settings.apply_file(&file.path, text),
            Err(cause) => {
                vec![Problem { description: format!("{}: {cause}", file.path), fallback: Fallback::AllOff }]
            }
        };
        let overrides = arguments.iter().filter(|argument| !argument.starts_with("config="));
        problems.extend(overrides.filter_map(|argument| settings.apply_argument(argument).err()));
        for problem in &problems {
            problem.fallback.apply(&mut settings);
        }
        if settings.admin_comment && !settings.accounting {
            settings.admin_comment = false;
            let description = "admin_comment needs slurmdbd, which `accounting = false` rules out".into();
            problems.push(Problem { description, fallback: Fallback::Rest });
        }
        let line = |Problem { description, fallback }| format!("{description}; {}", fallback.consequence());
        (settings, problems.into_iter().map(line).collect())
    }

    fn apply_argument(&mut self, argument: &str) -> Result<(), Problem> {
        let (key, value) =
            argument.split_once('=').map_or((argument, None), |(key, value)| (key, Some(value)));
        let key: Vec<&str> = key.split('.').collect();
        let outcome = match value {
            Some(value) => self.set(&key, &Setting::One(value.trim_matches('"').into())),
            None => Err("expected key=value".into()),
        };
        outcome.map_err(|problem| Problem {
            description: format!("plugstack.conf: {argument}: {problem}"),
            fallback: match Fallback::for_key(&key) {
                Fallback::Default => Fallback::Rest,
                other => other,
            },
        })
    }

    fn apply_file(&mut self, file: &str, text: &str) -> Vec<Problem> {
        let lines: Vec<&str> = text.lines().collect();
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line_of = |span: Range<usize>| line_ends.partition_point(|&end| end < span.start) + 1;
        let mut reported_lines = HashSet::new();
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut problems: Vec<(usize, String, Fallback)> = Vec::new();
        for error in errors {
            let line = error.span().map_or(1, line_of);
            if reported_lines.insert(line) {
                let key = lines.get(line - 1).and_then(|text| text.split('=').next()).unwrap_or_default();
                // A broken line can swallow the next ones, and any of them may have been a switch.
                problems.push((
                    line,
                    format!("{}: {}", key.trim().escape_debug(), error.message()),
                    Fallback::AllOff,
                ));
            }
        }
        let mut entries = Vec::new();
        flatten(table.get_ref(), &[], &mut entries);
        for (key, span, value) in entries {
            let line = line_of(span);
            // What the parser recovered from a broken line is a guess.
            if !reported_lines.contains(&line)
                && let Err(problem) = self.set(&key, &setting(value))
            {
                reported_lines.insert(line);
                problems.push((line, format!("{}: {problem}", key.join(".")), Fallback::for_key(&key)));
            }
        }
        problems.sort_by_key(|&(line, ..)| line);
        let located = |(line, problem, fallback)| Problem {
            description: format!("{file}:{line}: {problem}"),
            fallback,
        };
        problems.into_iter().map(located).collect()
    }
}

type Entry<'a> = (Vec<&'a str>, Range<usize>, &'a DeValue<'a>);

fn flatten<'a>(table: &'a DeTable<'a>, path: &[&'a str], entries: &mut Vec<Entry<'a>>) {
    for (key, value) in table {
        let path = [path, &[key.get_ref().as_ref()]].concat();
        match value.get_ref() {
            DeValue::Table(inner) => flatten(inner, &path, entries),
            value => entries.push((path, key.span(), value)),
        }
    }
}

fn setting(value: &DeValue<'_>) -> Setting {
    let text = |value: &DeValue<'_>| match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        other => format!("<{}>", other.type_str()),
    };
    match value {
        DeValue::Array(items) => Setting::Many(items.iter().map(|item| text(item.get_ref())).collect()),
        value => Setting::One(text(value)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn load(bytes: &[u8], arguments: &[&str]) -> (Settings, Vec<String>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mut arguments: Vec<String> = arguments.iter().map(|&word| word.into()).collect();
        arguments.push(format!("config={}", file.path().display()));
        let (settings, problems) = Settings::load(&arguments);
        (
            settings,
            problems.iter().map(|problem| problem.replace(file.path().to_str().unwrap(), "FILE")).collect(),
        )
    }

    #[test]
    fn a_wrong_setting_is_named_and_the_others_hold() {
        let text = b"output = 'stderr'\ninterval = 'often'\ndeadline = 5s\ncolour = true\nenabled = false\n[rules.excess-time]\nbelow = 7\n";
        let (settings, problems) = load(text, &[]);
        assert_eq!((settings.output, settings.enabled), (Destination::Stderr, false));
        assert_eq!((settings.interval, settings.deadline), (Duration::from_secs(1), Duration::from_secs(3)));
        let starts = [
            "FILE:2: interval: \"often\"",
            "FILE:3: deadline: ",
            "FILE:4: colour: ",
            "FILE:7: rules.excess-time.below: ",
        ];
        assert_eq!(problems.len(), starts.len(), "{problems:#?}");
        for (problem, start) in problems.iter().zip(starts) {
            assert!(problem.starts_with(start), "{problem}");
        }
    }

    #[test]
    fn a_mistake_in_what_holds_us_back_fails_towards_doing_less() {
        for (text, arguments) in [
            ("enabled = False", ""),
            ("enabled = 'no'", ""),
            ("enabled = 0", "enabled=true"),
            ("Enabled = false", ""),
            ("enable = false", ""),
            ("disabled = true", ""),
            ("enbaled = false", ""),
            ("nabled = false", ""),
            ("partitons = ['gpu']", ""),
            ("output = off", ""),
            ("partitions = [gpu]", ""),
            ("partitions = ['gpu', 'a b']", ""),
            ("partitions = [['gpu']]", ""),
            ("partition = 'gpu'", ""),
            ("[rules.excess-time]\nbelow = 0.1\npartitions = ['gpu']", ""),
            ("[gpus.a2]\ntflops = 18\nenabled = false", ""),
            ("enabled = true\nenabled = false", ""),
            ("interval = 1s", ""),
            ("", "enabled=no"),
            ("", "disabled"),
        ] {
            let (settings, problems) =
                load(text.as_bytes(), &arguments.split_terminator(' ').collect::<Vec<_>>());
            assert!(!settings.covers(Some("gpu")), "{text}");
            assert!(problems[0].ends_with("rightsize is off until that is mended"), "{problems:?}");
        }
        for text in [
            "output = 'none'",
            "ouput = 'off'",
            "outptu = 'off'",
            "output = false",
            "[rules.excess-time]\noutput = 'off'",
        ] {
            let (settings, problems) = load(text.as_bytes(), &[]);
            assert_eq!(
                (settings.enabled, settings.output, problems.len()),
                (true, Destination::Off, 1),
                "{text}"
            );
        }
        assert!(
            !load(b"accounting = 'no'", &[]).0.accounting && !load(b"acounting = false", &[]).0.accounting
        );
        assert_eq!(load(b"gpu_sampling = 'optin'", &[]).0.gpu_sampling, GpuSampling::OptIn);
        for mistake in [
            "idle_limit = '2 hours'",
            "idle_exempt_user = ['ana']",
            "idel_exempt_partitions = ['viz']",
            "exempt_users = ['ana']",
            "idle_exempt_qos = ['a b']",
            "[rules.excess-time]\nidle_limit = '9h'",
        ] {
            let (settings, problems) = load(format!("idle_action = 'cancel'\n{mistake}").as_bytes(), &[]);
            assert_eq!(
                (settings.idle.action, settings.enabled, problems.len()),
                (IdleAction::Warn, true, 1),
                "{mistake}"
            );
        }
        assert!(load(b"site_store = '/s'\nsite_store_usr = 'slurm'", &[]).0.site_store.directory.is_none());
        assert!(!load(b"[digest]\nperiod = 'weekly'", &[]).0.digest.may_send);
        assert!(!load(b"accounting = false\nadmin_comment = true", &[]).0.admin_comment);
        assert!(load(b"interval = 'often'\n[rules.of-a-later-release]\nenabled = false", &[]).0.enabled);
    }

    #[test]
    fn the_plugstack_line_overrides_the_file() {
        let (settings, problems) =
            load(b"interval = 5\npartitions = ['a']", &["interval=2s", "partitions=b,c", "nonsense"]);
        assert_eq!(settings.interval, Duration::from_secs(2));
        assert!(settings.covers(Some("c")) && !settings.covers(Some("a")));
        assert_eq!(problems, ["plugstack.conf: nonsense: expected key=value; it is ignored"]);
    }

    #[test]
    fn files_from_other_editors_read_the_same() {
        let text = "# caf\u{e9}\r\ninterval = \"5s\"\r\n";
        let utf16: Vec<u8> =
            "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
        for bytes in [format!("\u{feff}{text}").into_bytes(), utf16, latin1] {
            let (settings, problems) = load(&bytes, &[]);
            assert_eq!((settings.interval, problems), (Duration::from_secs(5), vec![]));
        }
    }

    #[test]
    fn only_a_named_file_must_exist() {
        let (settings, problems) = Settings::load(&["config=/nonexistent/site.toml".into()]);
        assert!(!settings.enabled);
        assert!(problems[0].starts_with("/nonexistent/site.toml: No such file"), "{problems:?}");
    }

    #[test]
    fn the_shipped_example_is_valid_with_every_line_switched_on() {
        let example =
            include_str!("../../packaging/rightsize.toml").replace("\n# ", "\n## ").replace("\n#", "\n");
        assert!(example.contains("\nenabled = true"));
        assert_eq!(load(example.as_bytes(), &[]).1, Vec::<String>::new());
    }

    #[test]
    fn each_line_of_a_long_broken_file_is_reported_in_little_time() {
        let began = std::time::Instant::now();
        let (settings, problems) = load("a b\n".repeat(50_000).as_bytes(), &[]);
        assert!(!settings.enabled && problems.len() == 50_000 && problems[49_999].contains(":50000: "));
        assert!(began.elapsed() < Duration::from_secs(30));
    }
}
