//! Finds the name of the function in a pickle of submitit's. Only its strings are read, and nothing is built or run.

use std::collections::HashMap;

const MAX_NAME_CHARS: usize = 100;

/// Returns a name such as `models.train`, or `run.py:train` for a function that was pickled with its code.
pub fn function(pickle: &[u8]) -> Option<String> {
    let strings = strings(pickle);
    let mut rest = &strings[strings.iter().position(|&text| text == "function")? + 1..];
    // These only bind arguments or an object to the function that follows.
    while let ["functools", "partial", bound @ ..] | ["builtins", "getattr", bound @ ..] = rest {
        rest = bound;
    }
    let name = match rest {
        [module, ..] if module.starts_with("cloudpickle") => pickled_with_its_code(rest)?,
        [module, name, ..] => format!("{module}.{name}"),
        _ => return None,
    };
    Some(name.chars().take(MAX_NAME_CHARS).collect())
}

fn pickled_with_its_code(strings: &[&str]) -> Option<String> {
    let name = (0..strings.len()).find_map(|start| match strings[start..] {
        // The two strings before a class's name are its metaclass.
        ["_make_skeleton_class", _, _, name, ..] | ["__qualname__", name, ..] => Some(name),
        _ => None,
    })?;
    let path = strings.windows(2).find(|pair| pair[0] == "__file__").map(|pair| pair[1]);
    Some(match path.and_then(|path| path.rsplit('/').next()) {
        Some(file) => format!("{file}:{name}"),
        None => name.into(),
    })
}

/// One instruction of pickle's protocols 4 and 5, as far as it bears on strings.
enum Instruction<'a> {
    String(&'a str),
    /// It keeps the last value under the next free number.
    Remember,
    Recall(usize),
    /// It marks off a stretch of the file, and leaves the last value as it is.
    Frame,
    Other,
}

/// Returns the strings in the order that they are used, up to the first instruction that is cut off or unknown.
fn strings(mut pickle: &[u8]) -> Vec<&str> {
    let mut strings = Vec::new();
    let mut remembered = HashMap::new();
    let mut numbers = 0..;
    let mut last = None;
    while let Some(instruction) = take_instruction(&mut pickle) {
        last = match instruction {
            Instruction::String(text) => Some(text),
            Instruction::Recall(number) => remembered.get(&number).copied(),
            Instruction::Remember => {
                remembered.extend(numbers.next().zip(last));
                continue;
            }
            Instruction::Frame => continue,
            Instruction::Other => None,
        };
        strings.extend(last);
    }
    strings
}

fn take_instruction<'a>(pickle: &mut &'a [u8]) -> Option<Instruction<'a>> {
    let string = |bytes| Instruction::String(str::from_utf8(bytes).unwrap_or_default());
    let other = |_| Instruction::Other;
    match *pickle.split_off_first()? {
        0x8c => take_counted(pickle, 1).map(string),
        b'X' => take_counted(pickle, 4).map(string),
        0x94 => Some(Instruction::Remember),
        b'h' => take_number(pickle, 1).map(Instruction::Recall),
        b'j' => take_number(pickle, 4).map(Instruction::Recall),
        0x95 => pickle.split_off(..8).map(|_| Instruction::Frame),
        // These are bytes and long integers.
        b'C' | 0x8a => take_counted(pickle, 1).map(other),
        b'B' | 0x8b => take_counted(pickle, 4).map(other),
        0x8e | 0x96 => take_counted(pickle, 8).map(other),
        // These are the protocol's number, integers and floats.
        0x80 | b'K' => pickle.split_off(..1).map(other),
        b'M' => pickle.split_off(..2).map(other),
        b'J' => pickle.split_off(..4).map(other),
        b'G' => pickle.split_off(..8).map(other),
        // These build values from earlier ones, and have no argument.
        b'('
        | b')'
        | b'0'
        | b'1'
        | b'2'
        | b'N'
        | b'R'
        | b']'
        | b'a'
        | b'b'
        | b'e'
        | b's'
        | b't'
        | b'u'
        | b'}'
        | 0x81
        | 0x85..=0x89
        | 0x8f..=0x93 => Some(Instruction::Other),
        _ => None,
    }
}

fn take_number(pickle: &mut &[u8], width: usize) -> Option<usize> {
    Some(pickle.split_off(..width)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

/// Takes a length of `width` bytes, and then that many bytes.
fn take_counted<'a>(pickle: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = take_number(pickle, width)?;
    pickle.split_off(..length)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word such as `@3` recalls the string with that number, and `|` is a value of another type.
    fn pickled(words: &str) -> Vec<u8> {
        let instruction = |word: &str| match word.strip_prefix('@') {
            Some(number) => vec![b'h', number.parse().unwrap()],
            None if word == "|" => b"C\x02\x8c\xff\x94".to_vec(),
            None => [&[0x8c, word.len() as u8], word.as_bytes(), &[0x94]].concat(),
        };
        [0x80, 5].into_iter().chain(words.split(' ').flat_map(instruction)).collect()
    }

    #[test]
    fn functions_partials_and_objects_are_named() {
        for (words, name) in [
            ("function | models train args", "models.train"),
            ("function functools partial | models train args", "models.train"),
            ("function cloudpickle _make_function | fit __file__ /h/run.py __qualname__ @4", "run.py:fit"),
            ("function cloudpickle _make_skeleton_class builtins type Trainer __qualname__ call", "Trainer"),
        ] {
            assert_eq!(function(&pickled(words)).as_deref(), Some(name));
        }
    }

    #[test]
    fn a_pickle_that_is_cut_off_names_nothing() {
        let whole = pickled("function models train");
        assert!((0..whole.len() - 1).all(|length| function(&whole[..length]).is_none()));
        assert_eq!(function(b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff"), None);
    }
}
