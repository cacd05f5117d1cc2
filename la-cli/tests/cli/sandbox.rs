//! A scratch folder to put inputs in and run the binary in.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use la_io::{Archive, Array, OutputDir, Storable};
use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        la_io::write_file(self.path(name), contents).unwrap();
    }

    pub fn write_npy<T: Storable>(&self, name: &str, shape: &[usize], values: &[T]) {
        let (folder, name) = name.rsplit_once('/').unwrap_or(("", name));
        let mut out = OutputDir::create(self.path(folder)).unwrap();
        out.write_npy(name, shape, values).unwrap();
        out.commit().unwrap();
    }

    /// Packs `.npy` files of this folder into an archive.
    pub fn write_npz(&self, name: &str, members: &[&str]) {
        let mut archive = zip::ZipWriter::new(fs::File::create(self.path(name)).unwrap());
        for member in members {
            archive.start_file(*member, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(&fs::read(self.path(member)).unwrap()).unwrap();
        }
        archive.finish().unwrap();
        assert_eq!(Archive::open(self.path(name)).unwrap().names().len(), members.len());
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The shape and the values of an array of any number type.
    pub fn array(&self, name: &str) -> (Vec<usize>, Vec<f64>) {
        let array = Array::open(self.path(name)).unwrap();
        (array.shape().to_vec(), array.read().unwrap())
    }

    pub fn integers(&self, name: &str) -> Vec<i64> {
        Array::open(self.path(name)).unwrap().read_integers().unwrap()
    }

    /// The sorted names in a folder, hidden ones too; none if there is no such folder.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The binary, set to run in this folder. Spaces separate arguments, except between `'` quotes.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_manylane"));
        for (part, text) in arguments.split('\'').enumerate() {
            if part % 2 == 1 {
                command.arg(text)
            } else {
                command.args(text.split_whitespace())
            };
        }
        command.current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs the binary on one thread under the shell's `ulimit`, with a flag such as `-v 1000` for each limit.
    #[cfg(unix)]
    pub fn run_limited(&self, limits: &[&str], arguments: &str) -> Outcome {
        let limits: String = limits.iter().map(|limit| format!("ulimit {limit} && ")).collect();
        let (mut shell, command) =
            (Command::new("sh"), self.command(&format!("{arguments} --backend cpu --threads 1")));
        shell.args(["-c", &format!("{limits} exec \"$0\" \"$@\"")]).arg(command.get_program()).args(command.get_args());
        Outcome::of(shell.current_dir(self.0.path()))
    }

    /// Writes `start`, then `zeros` bytes that take no room on the disk.
    #[cfg(unix)]
    pub fn write_sparse(&self, name: &str, start: &[u8], zeros: u64) {
        self.write(name, start);
        fs::File::options().write(true).open(self.path(name)).unwrap().set_len(start.len() as u64 + zeros).unwrap();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub exit: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { exit: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.exit, Some(status), "{self:#?}");
        self
    }

    /// Standard output holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "`{text}` is not in {self:#?}");
        self
    }

    /// Standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{text}` is not in {self:#?}");
        self
    }

    /// The input was refused, with a message that holds `cause`.
    #[track_caller]
    pub fn refused(self, cause: &str) -> Self {
        assert_eq!(self.stdout, "");
        self.exits(2).says(cause)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|fault| panic!("{fault}: {self:#?}"))
    }
}
