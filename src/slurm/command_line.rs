//! Tells a script from its arguments where Slurm gives them as one line, without their quotes.

const SCRIPT_ENDINGS: [&str; 9] = [".sh", ".bash", ".sbatch", ".slurm", ".sl", ".job", ".sub", ".pbs", ".py"];

/// Splits `line` into the script's path and its arguments.
///
/// A path may hold spaces. Its first `known` bytes are certainly part of it. Beyond those, it ends at the
/// job's name, which is the script's own by default, or else at the first word that looks like a script's.
pub fn script_and_arguments<'a>(line: &'a str, known: usize, job_name: Option<&str>) -> (&'a str, &'a str) {
    let word_ends =
        || line.match_indices(' ').map(|(at, _)| at).filter(move |&at| at >= known).chain([line.len()]);
    let file_name = |end: usize| line[..end].rsplit('/').next().unwrap_or_default();
    let first = word_ends().next().unwrap_or(line.len());

    let by_name = word_ends().find(|&end| Some(file_name(end)) == job_name);
    let by_ending = || {
        word_ends()
            .take_while(|&end| !line[first..end].contains(" -") && !line[first..end].contains(" /"))
            .find(|&end| SCRIPT_ENDINGS.iter().any(|ending| line[..end].ends_with(ending)))
    };
    let end =
        if file_name(first).contains('.') { first } else { by_name.or_else(by_ending).unwrap_or(first) };
    (&line[..end], line[end..].trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_stay_in_the_path_and_arguments_out_of_it() {
        for (line, name, script) in [
            ("a.sh data/b.sh", "x", "a.sh"),
            ("My Project/a.sh 50", "x", "My Project/a.sh"),
            ("My Project/run 50", "run", "My Project/run"),
            ("my job.sh", "my job.sh", "my job.sh"),
            ("run steps/b.sh", "run", "run"),
            ("run --with b.sh", "x", "run"),
        ] {
            assert_eq!(script_and_arguments(line, 0, Some(name)).0, script);
        }
        assert_eq!(script_and_arguments("/h/v1.2 new/a 5 6", 11, None), ("/h/v1.2 new/a", "5 6"));
    }
}
