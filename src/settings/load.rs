//! Reads the settings file and the plugstack line. A wrong setting is reported and keeps its default.

use std::io;
use std::ops::Range;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::Settings;
use crate::settings::Setting;
use crate::sys::lines::read_small;

const DEFAULT_FILE: &str = "/etc/slurm/rightsize.toml";

impl Settings {
    /// `arguments` are the words after the plugin's path in `plugstack.conf`; they override the file.
    /// Also returns a line for each problem.
    pub fn load(arguments: &[String]) -> (Self, Vec<String>) {
        let mut settings = Self::default();
        let mut problems = Vec::new();
        let named = arguments.iter().rev().find_map(|argument| argument.strip_prefix("config="));
        let file = named.unwrap_or(DEFAULT_FILE);
        match read_small(Path::new(file)) {
            Ok(text) => problems = settings.apply_file(file, &text),
            Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => {}
            Err(error) => problems.push(format!("{file}: {error}; the defaults apply")),
        }
        for argument in arguments.iter().filter(|argument| !argument.starts_with("config=")) {
            let outcome = argument.split_once('=').ok_or_else(|| "expected key=value".to_owned()).and_then(
                |(key, value)| {
                    settings.set(
                        &key.split('.').collect::<Vec<_>>(),
                        &Setting::One(value.trim_matches('"').into()),
                    )
                },
            );
            if let Err(problem) = outcome {
                problems.push(format!("plugstack.conf: {argument}: {problem}; it is ignored"));
            }
        }
        (settings, problems)
    }

    fn apply_file(&mut self, file: &str, text: &str) -> Vec<String> {
        let line_of =
            |span: Range<usize>| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut problems: Vec<(usize, String)> = Vec::new();
        for error in errors {
            let line = error.span().map_or(1, line_of);
            if problems.iter().all(|(reported, _)| *reported != line) {
                let key =
                    text.lines().nth(line - 1).and_then(|text| text.split('=').next()).unwrap_or_default();
                problems.push((line, format!("{}: {}", key.trim().escape_debug(), error.message())));
            }
        }
        let mut entries = Vec::new();
        flatten(table.get_ref(), &[], &mut entries);
        for (key, span, value) in entries {
            let line = line_of(span);
            // What the parser recovered from a broken line is a guess.
            if problems.iter().all(|(broken, _)| *broken != line)
                && let Err(problem) = self.set(&key, &setting(value))
            {
                problems.push((line, format!("{}: {problem}", key.join("."))));
            }
        }
        problems.sort();
        problems
            .into_iter()
            .map(|(line, problem)| format!("{file}:{line}: {problem}; the default applies"))
            .collect()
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
    use crate::settings::Destination;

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
        let (_, problems) = Settings::load(&["config=/nonexistent/site.toml".into()]);
        assert!(problems[0].starts_with("/nonexistent/site.toml: No such file"), "{problems:?}");
    }

    #[test]
    fn the_shipped_example_is_valid_with_every_line_switched_on() {
        let example =
            include_str!("../../packaging/rightsize.toml").replace("\n# ", "\n## ").replace("\n#", "\n");
        assert!(example.contains("\nenabled = true"));
        assert_eq!(load(example.as_bytes(), &[]).1, Vec::<String>::new());
    }
}
