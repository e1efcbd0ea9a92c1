//! Puts new options into a script's `#SBATCH` lines, keeping every other byte.

use std::ops::Range;

use crate::advice::NewOption;
use crate::slurm::directives::Directives;

/// `changes` pairs each of the script's components with the options that it should get.
pub fn apply(script: &[u8], changes: &[(&Directives, &[NewOption])]) -> Vec<u8> {
    let newline: &[u8] =
        if script.split(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r")) {
            b"\r\n"
        } else {
            b"\n"
        };
    let mut edits: Vec<(Range<usize>, Vec<u8>)> = Vec::new();
    for &(component, options) in changes {
        let mut added = Vec::new();
        for option in options {
            let name = option.name();
            let before = edits.len();
            for given in &component.options {
                if given.name == name {
                    edits.push((given.value_span.clone(), option.value().into()));
                } else if given.name.excludes(name) {
                    edits.push((given.span.clone(), option.to_string().into()));
                }
            }
            if edits.len() == before {
                added.extend([b"#SBATCH ", option.to_string().as_bytes(), newline].concat());
            }
        }
        let is_unended = component.end > 0 && script[component.end - 1] != b'\n';
        if !added.is_empty() {
            edits.push((
                component.end..component.end,
                if is_unended { [newline, &added].concat() } else { added },
            ));
        }
    }
    edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    let mut edited = script.to_vec();
    for (span, text) in edits {
        edited.splice(span, text);
    }
    edited
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Bytes, Seconds};
    use crate::slurm::options::OptionName;

    const TEN_MINUTES: NewOption = NewOption::Time(Seconds(600.0));
    const TWO_GIB: NewOption = NewOption::Mem(Bytes::gib(2));
    const SEVEN_GIB: NewOption = NewOption::Mem(Bytes::gib(7));

    fn fixed(script: &[u8], options: &[NewOption]) -> Vec<u8> {
        apply(script, &[(&Directives::of_script(script)[0], options)])
    }

    #[test]
    fn every_spelling_keeps_its_form() {
        for (line, expected) in [
            ("-c 16 -t5:00:00 # tuned: -c 16", "-c 4 -t00:10:00 # tuned: -c 16"),
            (
                "--cpus-per-task 16\t--time=\"1-0\" --time-min=5",
                "--cpus-per-task 4\t--time=\"00:10:00\" --time-min=5",
            ),
            ("-J 'a -c 2' -Wc16 --cpus-per-t=16 -t 9", "-J 'a -c 2' -Wc4 --cpus-per-t=4 -t 00:10:00"),
        ] {
            let script =
                |line| format!("#!/bin/sh\n#SBATCH {line}\n##SBATCH -c 9\nrun -c 16\n#SBATCH -c 7\n");
            assert_eq!(
                String::from_utf8(fixed(script(line).as_bytes(), &[NewOption::CpusPerTask(4), TEN_MINUTES]))
                    .unwrap(),
                script(expected)
            );
        }
    }

    #[test]
    fn a_rival_is_replaced_and_a_missing_option_added() {
        assert_eq!(
            fixed(b"#!/bin/sh\r\n# caf\xe9\r\n#SBATCH --mem-per-cpu 4G --mem-bind=local\r\n\r\nrun", &[TWO_GIB, TEN_MINUTES]),
            b"#!/bin/sh\r\n# caf\xe9\r\n#SBATCH --mem=2G --mem-bind=local\r\n#SBATCH --time=00:10:00\r\n\r\nrun"
        );
        assert_eq!(fixed(b"#!/bin/sh", &[TWO_GIB]), b"#!/bin/sh\n#SBATCH --mem=2G\n");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_script_gets_the_option_and_keeps_its_body(
            head in r#"(#SBATCH( --mem=1G| --mem 2| -c 2| -J "a b"| # --mem=3| --mem-per-cpu=1| -t5){0,3}\n|# é\n|\n){0,5}"#,
            body in "x(.|\n|#SBATCH --mem=9\n){0,20}",
        ) {
            let once = fixed(format!("#!/bin/sh\n{head}{body}").as_bytes(), &[SEVEN_GIB]);
            prop_assert!(once.ends_with(body.as_bytes()));
            prop_assert_eq!(Directives::of_script(&once)[0].value(OptionName::Mem).map(str::to_owned), Some("7G".into()));
            prop_assert_eq!(fixed(&once, &[SEVEN_GIB]), once);
        }

        #[test]
        fn any_bytes_can_be_edited(lines in prop::collection::vec(r#"[-a-z"'\\ =#é]{0,12}"#, 0..4)) {
            let script = lines.iter().map(|line| format!("#SBATCH --mem{line}")).collect::<Vec<_>>().join("\n");
            prop_assert!(fixed(script.as_bytes(), &[SEVEN_GIB]).windows(2).any(|pair| pair == b"7G"));
        }
    }
}
