//! Tells a job's output that is data, which a line of ours would corrupt, from one that is a log.
//!
//! In doubt it is data: the summary is then still in the error file or the store, while a result cannot be mended.

use std::path::Path;

use serde_json::Value;

#[rustfmt::skip]
const DATA_EXTENSIONS: &[&str] = &[
    // Structured text and tables.
    "csv", "dat", "geojson", "htm", "html", "ipynb", "json", "jsonl", "md5", "mtx", "ndjson", "psv", "sha256",
    "sql", "svg", "tab", "tex", "toml", "tsv", "xml", "yaml", "yml",
    // Sequences, alignments, variants and trees.
    "aln", "bed", "bedgraph", "bedpe", "fa", "faa", "fas", "fasta", "fastq", "ffn", "fna", "fq", "gb", "gbk", "gfa",
    "gff", "gff3", "gtf", "gvcf", "m8", "maf", "newick", "nwk", "paf", "pileup", "psl", "sam", "sto", "vcf", "wig",
    // Molecules.
    "cif", "gro", "mol", "mol2", "pdb", "pdbqt", "sdf", "smi", "xvg", "xyz",
    // Binary files, which are known by their content only once something has been written.
    "bam", "bcf", "bin", "bz2", "cram", "gz", "h5", "hdf5", "nc", "npy", "npz", "parquet", "pdf", "pkl", "png",
    "tar", "tgz", "xz", "zip", "zst",
];

#[rustfmt::skip]
const SIGNATURES: &[&str] = &[
    "##fileformat=", "##gff-version", "##maf", "@HD\t", "@SQ\t", "# STOCKHOLM", "#NEXUS", "CLUSTAL ", "LOCUS       ",
    "HEADER    ", "ATOM   ", "CRYST1 ", "%%MatrixMarket", "%YAML", "%!PS", "<?xml", "<!DOCTYPE", "<!doctype",
    "track name=", "track type=", "browser position ",
];

/// Cromwell gives a task's two streams to the workflow as values, and `ReFrame` matches its checks against both.
const ENGINE_JOB_PREFIXES: [&str; 2] = ["cromwell_", "rfm_"];

/// Rows with this many cells between tabs are a table even if their lengths differ, as SAM's do.
const WIDER_THAN_A_LOG: usize = 5;

/// What a file's name, or its job's, says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    Log,
    Neutral,
    Data,
}

impl Naming {
    pub fn of(path: &Path, job: u32, job_name: &str) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_engines = ENGINE_JOB_PREFIXES.iter().any(|prefix| job_name.starts_with(prefix))
            || name.starts_with("rfm_job.")
            || path.ends_with("execution/stderr");
        let has_jobs_id = name.split(|c: char| !c.is_ascii_digit()).any(|number| number.parse() == Ok(job));
        if is_engines || name == "stdout" || DATA_EXTENSIONS.contains(&extension) {
            Self::Data
        } else if matches!(extension, "log" | "err")
            || (extension == "out" && (name.starts_with("slurm") || has_jobs_id))
        {
            Self::Log
        } else {
            Self::Neutral
        }
    }
}

/// The two ends of a file. They overlap in a short one.
pub struct Ends {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    /// The head is not the whole file, so it may stop in the middle of a line.
    pub is_cut: bool,
}

impl Ends {
    /// Returns what the job itself wrote, of the output of a run that was killed for memory and requeued.
    pub fn without_traces_of_the_kill(mut self) -> Self {
        let is_a_trace = |line: &[u8]| {
            let line = String::from_utf8_lossy(line);
            ["slurmstepd", "srun: "].iter().any(|start| line.starts_with(start))
                || ["] error: ", "Killed"].iter().any(|words| line.contains(words))
        };
        let lines = self.head.split_inclusive(|&byte| byte == b'\n');
        let before_summary = lines.take_while(|line| !line.starts_with(b"==== rightsize: job "));
        self.head = before_summary.filter(|line| !is_a_trace(line)).flatten().copied().collect();
        if !self.is_cut {
            self.tail.clone_from(&self.head);
        }
        self
    }

    pub fn are_binary(&self) -> bool {
        is_binary(&self.head) || is_binary(&self.tail)
    }

    pub fn are_data(&self, naming: Naming) -> bool {
        let head = String::from_utf8_lossy(&self.head);
        let head = head.trim_start_matches('\u{feff}').trim_start_matches(['\r', '\n']);
        let lines: Vec<&str> = head.lines().filter(|line| !line.trim().is_empty()).collect();
        let rows = rows_of(&lines, self.is_cut);
        // A lone row or a bare count is what many a script logs, so it counts only under a name of the user's own,
        // or where rows are so wide that the head holds no more.
        let has_wide_rows = self.is_cut && lines.len() <= 2;
        let least = if naming == Naming::Log && !has_wide_rows { 2 } else { 1 };

        naming == Naming::Data
            || self.are_binary()
            || SIGNATURES.iter().any(|signature| head.starts_with(signature))
            || is_json(head, self.is_cut)
            || is_markup(head, &self.tail)
            || (naming != Naming::Log && is_yaml(&lines))
            || is_fasta(&lines)
            || is_fastq(&lines)
            || (rows.len() >= least
                && (is_matrix(&rows, least) || b",\t;|".iter().any(|&d| is_table(&rows, d))))
    }
}

/// Leaves out comments, and the line that the head's end has cut. Of a first line that is cut, the whole cells stay.
fn rows_of<'a>(lines: &[&'a str], is_cut: bool) -> Vec<&'a str> {
    let mut rows: Vec<&str> = lines.to_vec();
    let cut_line = if is_cut { rows.pop() } else { None };
    rows.retain(|line| !line.starts_with('#'));
    if rows.is_empty() {
        rows.extend(cut_line.and_then(|line| Some(line.rsplit_once([',', '\t', ';', '|', ' '])?.0)));
    }
    rows
}

/// Logs hold colour codes, progress bars and legacy encodings, but no NUL, and other control bytes only in valid text.
fn is_binary(bytes: &[u8]) -> bool {
    let is_odd = |byte: &u8| byte.is_ascii_control() && !b"\x07\x08\t\n\x0b\x0c\r\x0e\x0f\x1b".contains(byte);
    // A sample may cut a character at each end.
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    bytes.contains(&0) || (invalid > 6 && bytes.iter().any(is_odd)) || bytes.starts_with(b"%PDF-")
}

/// One document or one a line. It may be unfinished, since the job may still be writing it.
fn is_json(head: &str, is_cut: bool) -> bool {
    // Python writes these for numbers that JSON lacks.
    let head = head.replace("NaN", "0").replace("Infinity", "0");
    let head = if is_cut { head.trim_end_matches(['\u{fffd}', 'N', 'a']) } else { &head };
    let mut values = serde_json::Deserializer::from_str(head).into_iter::<Value>();
    head.trim_start().starts_with(['{', '['])
        && values.all(|value| {
            value.map_or_else(|error| error.is_eof(), |value| value.is_object() || value.is_array())
        })
}

fn is_markup(head: &str, tail: &[u8]) -> bool {
    let opens_a_tag = head.strip_prefix('<').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    let tail = String::from_utf8_lossy(tail);
    let last_tag = tail.trim_end().rsplit('<').next().unwrap_or_default();
    opens_a_tag && last_tag.ends_with('>') && (last_tag.starts_with('/') || last_tag.ends_with("/>"))
}

/// Without its opening mark, YAML looks just like a log.
fn is_yaml(lines: &[&str]) -> bool {
    let is_entry = |line: &str| line.starts_with("- ") || line.contains(": ") || line.ends_with(':');
    matches!(lines, ["---", first, ..] if is_entry(first))
}

fn is_fasta(lines: &[&str]) -> bool {
    // R's echo and many scripts' banners start with "> " or ">>".
    let is_header = |line: &&str| line.strip_prefix('>').is_some_and(|name| !name.starts_with('>'));
    let is_residue = |c: char| c.is_ascii_uppercase() || "acgtun*-.".contains(c);
    let is_sequence = |line: &&str| {
        const LONGER_THAN_A_WORD: usize = 30;
        let line = line.trim_end();
        line.chars().all(|c| is_residue(c) || (line.len() >= LONGER_THAN_A_WORD && c.is_ascii_lowercase()))
    };
    lines.first().is_some_and(is_header)
        && lines.iter().any(is_sequence)
        && lines.iter().all(|line| is_header(line) || is_sequence(line))
}

fn is_fastq(lines: &[&str]) -> bool {
    let [name, sequence, rest @ ..] = lines else { return false };
    name.starts_with('@')
        && sequence.bytes().all(|base| b"ACGTUN".contains(&base.to_ascii_uppercase()))
        && rest.first().is_none_or(|separator| separator.starts_with('+'))
}

fn is_number(cell: &str) -> bool {
    cell.trim().parse::<f64>().is_ok()
}

/// Such as `80 %` or `512 MiB`.
fn has_unit(cell: &str) -> bool {
    cell.trim().split_once(' ').is_some_and(|(number, unit)| is_number(number) && !unit.contains(' '))
}

/// Columns of numbers between spaces, perhaps under a row of headings.
fn is_matrix(rows: &[&str], least_columns: usize) -> bool {
    let width = rows[0].split_whitespace().count();
    let has_headings = rows.len() > 2 && width > 1;
    width >= least_columns
        && rows.iter().all(|row| row.split_whitespace().count() == width)
        && rows[usize::from(has_headings)..].iter().flat_map(|row| row.split_whitespace()).all(is_number)
}

/// Sentences and a logger's time stamps can have as many commas on each line too, so that alone proves nothing.
fn is_table(rows: &[&str], delimiter: u8) -> bool {
    let text = rows.join("\n");
    let mut options = csv::ReaderBuilder::new();
    options.has_headers(false).flexible(true).delimiter(delimiter);
    let records: Vec<_> = options.from_reader(text.as_bytes()).into_records().flatten().collect();
    let Some((first, body)) = records.split_first().filter(|(first, _)| first.len() > 1) else {
        return false;
    };
    // R leaves out the heading of its row names.
    let is_even = |width| body.iter().all(|record| record.len() == width);
    let has_optional_cells =
        delimiter == b'\t' && records.iter().all(|record| record.len() >= WIDER_THAN_A_LOG);
    if !(is_even(first.len()) || is_even(first.len() + 1) || has_optional_cells) {
        return false;
    }

    let is_numeric = |(column, heading): (usize, &str)| {
        let is_figure = |cell: &str| is_number(cell) || (has_unit(cell) && !has_unit(heading));
        !body.is_empty() && body.iter().all(|record| record.get(column).is_some_and(is_figure))
    };
    // SAM and GFF have one or two such cells among many.
    let labels = first
        .iter()
        .filter(|cell| cell.contains(": ") || cell.contains('=') || cell.trim_end().ends_with(':'));
    let has_labels = labels.count() * 4 >= first.len();
    let is_tight = records.iter().flatten().all(|cell| !cell.starts_with(' '));
    let reads_as_prose = rows[0].contains(' ') && rows[0].contains(|c: char| c.is_ascii_digit());
    !has_labels && (first.iter().enumerate().any(is_numeric) || (is_tight && !reads_as_prose))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_data(name: &str, content: impl AsRef<[u8]>) -> bool {
        let content = content.as_ref();
        let ends = Ends {
            head: content[..content.len().min(4096)].into(),
            tail: content[content.len().saturating_sub(4096)..].into(),
            is_cut: content.len() > 4096,
        };
        ends.are_data(Naming::of(Path::new(name), 71, "job"))
    }

    #[test]
    fn data_is_known_by_its_content_under_any_name() {
        let long_json = format!("[{}1]", "{\"loss\": NaN, \"caf\u{e9}\": [1.5e3, true]},\n".repeat(300));
        let long_table = "sample,site,depth\n".to_owned() + &"s 1,\"Paris, left bank\",12\n".repeat(300);
        let long_read = format!("@read1\n{}\n+\n", "ACGT".repeat(2000));
        let wide_table = |delimiter: &str, cells| (vec!["-1.25e3"; cells].join(delimiter) + "\n").repeat(3);
        let (wide, wider, wide_matrix) = (wide_table(",", 300), wide_table("\t", 900), wide_table(" ", 900));
        let noise: Vec<u8> = (1..=255).collect();
        for content in [
            b">seq1\nACGT\n".as_slice(),
            b"> sp|P1 a protein\r\nMKV-LA*\r\n>b\r\nacgtn",
            b"@r1\nACGT\n+\nIIII\n",
            long_read.as_bytes(),
            b"##fileformat=VCFv4.2\n",
            b"@HD\tVN:1.6\n",
            b"{\"a\": 1}",
            b"\xef\xbb\xbf{\"step\": 1}\n{\"step\": 2}\n{\"st",
            b"[\n  1,\n  2\n]\n",
            long_json.as_bytes(),
            b"<results>\n<a/>\n</results>\n",
            b"name,home city\nann,Paris\n",
            b"index, utilization.gpu [%]\n0, 85 %\n1, 3 %\n",
            b"a;b\n1,5;2,5\n",
            b"# made by a tool\nchr1\t10\t20\nchr2\t5\t9\n",
            long_table.as_bytes(),
            wide.as_bytes(),
            wider.as_bytes(),
            wide_matrix.as_bytes(),
            b"name, util [%]\nA100, 80 %\nA100, 81 %\n",
            b"baseMean\tlfc\ng1\t1.0\t2\ng2\t3.0\t4\n",
            b"r1\t99\tc\t7\t30\t4M\t=\t9\t6\tACGT\tII=I\nr2\t0\tc\t9\t30\t4M\t*\t0\t0\tACGT\tIIII\tNM:i:0\n",
            b"track name=peaks\nchr1\t10\t20\n",
            b"t energy\n0 -1.5e3\n1 -1.6e3\n",
            b"\x1f\x8b\x08\x00",
            &noise,
        ] {
            assert!(is_data("slurm-71.out", content), "{}", String::from_utf8_lossy(content));
        }
    }

    #[test]
    fn logs_are_not_data_under_any_name() {
        let latin1 = b"caf\xe9 ".repeat(20);
        let long_options = format!("Namespace({})\ntraining\n", "rate=0.1, ".repeat(500));
        let long_bar = "\r 50%|#####     | 5/10 [00:01<00:01, 4.2it/s]".repeat(200);
        for content in [
            b"".as_slice(),
            b"hello\n",
            b"Hello, world\nGoodbye, world\n",
            b"epoch 1, loss 0.5\nepoch 2, loss 0.4\n",
            b"Epoch: 1\tLoss: 0.5\nEpoch: 2\tLoss: 0.4\n",
            b"loss:\t0.5\nloss:\t0.4\n",
            b"2026-01-01 10:00:00,123 INFO start\n2026-01-01 10:00:01,007 INFO done\n",
            b"2026-01-01 10:00:00 | INFO | start\n2026-01-01 10:00:01 | INFO | done\n",
            b"[2026-01-01 10:00] start\n",
            b"[1] 5\n",
            b"[M::bwa_idx_load] read 0 ALT contigs\n",
            b"{'loss': 0.5, 'epoch': 1}\n",
            b"{\"config\": 1}\ntraining\n",
            b"> library(x)\n> mean(1:3)\n[1] 2\n",
            b">>> Starting\nDONE\n",
            b"<class 'int'>\n",
            b"\x1b[32m 50%|\xe2\x96\x88\xe2\x96\x88 |\r\x1b[0m",
            b"\x96\x88 cut",
            &latin1,
            long_options.as_bytes(),
            long_bar.as_bytes(),
            b"epoch=1,loss=0.5\nepoch=2,loss=0.4\n",
            b"1 done, 2 left\n2 done, 1 left\n",
        ] {
            assert!(!is_data("result.txt", content), "{}", String::from_utf8_lossy(content));
        }
    }

    #[test]
    fn a_bare_result_is_data_unless_the_file_is_named_as_a_log() {
        for content in ["42\n", "1\n2\n3\n", "a,b,c\n", "---\na: 1\n"] {
            assert!(is_data("count.out", content) && is_data("answer", content), "{content}");
            assert!(!["slurm-9_1.out", "train-71.out", "a.log"].iter().any(|name| is_data(name, content)));
        }
    }

    #[test]
    fn names_and_workflow_engines_say_data() {
        let naming = |path, job_name| Naming::of(Path::new(path), 71, job_name);
        for (path, job_name) in [
            ("/h/Result.JSON", "job"),
            ("/h/slurm-71.vcf", "job"),
            ("/h/stdout", "job"),
            ("/c/call-a/execution/stderr", "renamed"),
            ("/h/a.log", "cromwell_1a2b_align"),
            ("/s/rfm_job.err", "job"),
        ] {
            assert_eq!(naming(path, job_name), Naming::Data, "{path}");
        }
        assert_eq!([naming("/h/stderr", "job"), naming("/h/x.json/out", "job")], [Naming::Neutral; 2]);
    }
}
