//! Knows what programs print as they crash. A script without `set -e` goes on after that, and may end with
//! status 0 although its work was never done.

/// Runtimes, launchers and the loader print these words only as a program ends abnormally.
const LAST_WORDS: [&str; 15] = [
    "Execution halted",                                     // R
    "Exception in thread \"main\"",                         // Java
    "java.lang.OutOfMemoryError",                           // Java, in any thread
    "terminate called ",                                    // C++
    "Fortran runtime error",                                // GNU Fortran
    "forrtl: severe",                                       // Intel Fortran
    "ERROR: LoadError",                                     // Julia
    "JavaScript heap out of memory",                        // Node.js
    "panic: runtime error",                                 // Go
    "mpirun noticed that process rank",                     // Open MPI
    "MPI_ABORT was invoked",                                // Open MPI
    "Per user-direction, the job has been aborted",         // Open MPI, when a rank fails
    "ERROR on proc ",                                       // LAMMPS, whose abort Open MPI can fail to report
    "BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES", // MPICH and Intel MPI
    "error while loading shared libraries",                 // the dynamic loader
];

/// A shell names the signal that ended a command. Those that scripts send on purpose are left out.
const FATAL_SIGNALS: [&str; 5] =
    ["Segmentation fault", "Bus error", "Illegal instruction", "Floating point exception", "Aborted  "];

const PYTHON_TRACEBACK: &str = "Traceback (most recent call last):";
/// A traceback that nothing caught starts in one of these: a script, `python -m`, or a worker process. One that
/// a library caught and logged, or that came from tidying up, starts further in.
const PYTHON_ENTRIES: [&str; 3] = ["in <module>", "in _run_module_as_main", "in _bootstrap"];

/// Whether `output`, the end of a job's error output, shows that a program crashed.
pub fn is_in(output: &[u8]) -> bool {
    let text = String::from_utf8_lossy(output);
    let next_lines = text.lines().skip(1).chain([""]);
    text.lines().zip(next_lines).any(|(line, next)| {
        // A progress bar leaves its line open, so the words need not start one.
        let has_any = |words: &[&str]| words.iter().any(|words| line.contains(words));
        has_any(&LAST_WORDS) || has_any(&FATAL_SIGNALS) || is_python_crash(line, next) || is_rust_panic(line)
    })
}

fn is_python_crash(line: &str, next: &str) -> bool {
    let is_uncaught =
        line.contains(PYTHON_TRACEBACK) && PYTHON_ENTRIES.iter().any(|entry| next.ends_with(entry));
    // A program that cannot be compiled gets no traceback.
    let never_began = line.starts_with("SyntaxError: ") || line.starts_with("IndentationError: ");
    is_uncaught || never_began
}

fn is_rust_panic(line: &str) -> bool {
    line.contains("thread 'main'") && line.contains(" panicked at ")
}

#[cfg(test)]
mod tests {
    use super::is_in;

    #[test]
    fn crashes_are_seen_whatever_the_script_prints_afterwards() {
        for output in [
            "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nKeyError: 3\ndone\n",
            " 40%|####  | 4/10\rTraceback (most recent call last):\r\n  File \"a.py\", line 9, in <module>\r\nMemoryError\r\n",
            "  File \"plot.py\", line 2\n    print(\n         ^\nSyntaxError: '(' was never closed\n",
            "/var/spool/slurmd/job7/slurm_script: line 4:  81 Segmentation fault      (core dumped) ./fit\n",
            "slurm_script: line 4:  81 Aborted                 ./fit\nFinished\n",
            "Error in f(): object 'x' not found\nExecution halted\n",
            "Exception in thread \"main\" java.lang.NullPointerException\n\tat A.main(A.java:3)\n",
            "thread 'main' (81) panicked at src/main.rs:2:5:\n",
        ] {
            assert!(is_in(output.as_bytes()), "{output}");
        }
        assert!(is_in(b"caf\xe9\nterminate called after throwing an instance of 'std::bad_alloc'\n"));
    }

    #[test]
    fn warnings_and_tidying_up_are_not_crashes() {
        for output in [
            "",
            "slurm_script: line 3: module: command not found\n",
            "slurm_script: line 9:  81 Terminated              nvidia-smi -l\n",
            "slurm_script: line 9:  81 Killed                  nvidia-smi -l\n",
            "Exception ignored in: <Pool>\nTraceback (most recent call last):\n  File \"pool.py\", line 2, in __del__\n",
            "Traceback (most recent call last):\n  File \"util.py\", line 300, in _run_finalizers\nOSError: busy\n",
            "Note: The following floating-point exceptions are signalling: IEEE_UNDERFLOW_FLAG\n",
            "ERROR: 3 reads were too short\nAborted transactions: 0\nValidation error: 0.03\n",
        ] {
            assert!(!is_in(output.as_bytes()), "{output}");
        }
    }
}
