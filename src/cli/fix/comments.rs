//! Finds the comments that a change of options may have made untrue.

use similar::{ChangeTag, TextDiff};

const DIRECTIVE: &str = "#SBATCH";

pub struct StaleComment {
    /// This is its line in the new script, from 1.
    pub line: usize,
    pub text: String,
}

/// Returns the comments that give a number beside a changed option, and those just above one that give its old number.
pub fn stale(old: &[u8], new: &[u8]) -> Vec<StaleComment> {
    let [old, new] = [old, new].map(String::from_utf8_lossy);
    let new_lines: Vec<&str> = new.lines().collect();
    let diff = TextDiff::from_lines(&old, &new);
    let changed = |tag| diff.iter_all_changes().filter(move |change| change.tag() == tag);
    let old_numbers: Vec<&str> =
        changed(ChangeTag::Delete).flat_map(|change| numbers(change.value_ref())).collect();

    let mut comments = Vec::new();
    for index in changed(ChangeTag::Insert).filter_map(|change| change.new_index()) {
        let above = index.checked_sub(1).map_or("", |above| new_lines[above].trim());
        let is_prose = above.starts_with('#') && !above.starts_with("#!") && !above.contains("SBATCH");
        if is_prose && numbers(above).any(|number| old_numbers.contains(&number)) {
            comments.push(StaleComment { line: index, text: above.into() });
        }
        let options = new_lines[index].strip_prefix(DIRECTIVE).unwrap_or_default();
        let beside = options.find('#').map_or("", |start| options[start..].trim());
        if numbers(beside).next().is_some() {
            comments.push(StaleComment { line: index + 1, text: beside.into() });
        }
    }
    comments
}

/// Returns each run of digits that is not zero, without its leading zeros.
fn numbers(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|character: char| !character.is_ascii_digit());
    runs.map(|digits| digits.trim_start_matches('0')).filter(|digits| !digits.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comment_that_may_give_the_old_size_is_named() {
        let script = |memory, time| {
            format!(
                "#!/bin/sh\n# For run 7\n#SBATCH --mem {memory} # 4 GB\n# It takes 8 hours\n\
                 #SBATCH -t {time} # ample\n#SBATCH -c 2 # 2 cores\n"
            )
        };
        let comments = stale(script("4G", "08:00:00").as_bytes(), script("900M", "01:00:00").as_bytes());
        let comments: Vec<_> = comments.iter().map(|comment| (comment.line, comment.text.as_str())).collect();
        assert_eq!(comments, [(3, "# 4 GB"), (4, "# It takes 8 hours")]);
    }
}
