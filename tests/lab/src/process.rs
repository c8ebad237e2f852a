//! Child processes and directories that do not outlive this process, however it ends.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::Pid;
pub use rustix::process::Signal;

use crate::wait;

/// A shell that runs a command once this process is gone. `Drop` is not enough: it does not run
/// for a static, after Ctrl-C or after SIGKILL, but the kernel always closes the shell's stdin.
struct Undertaker(Child);

impl Undertaker {
    fn hire(script: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "undertaker"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self(shell))
    }
}

impl Drop for Undertaker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A temporary directory.
pub struct Scratch {
    dir: tempfile::TempDir,
    _undertaker: Undertaker,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("nodeaddr-lab-").tempdir()?;
        // The pause lets the processes that write there die first.
        let _undertaker = Undertaker::hire(r#"sleep 1; rm -rf -- "$1""#, dir.path())?;
        Ok(Self { dir, _undertaker })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Creates or replaces a file in one step, so that no reader sees half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().context("a file needs a name")?)?;
        let draft = tempfile::NamedTempFile::new_in(self.path())?;
        fs::write(&draft, contents)?;
        draft.persist(&path)?;
        Ok(path)
    }
}

/// A running program whose standard error goes to a log file. Dropping it kills it.
pub struct Process {
    child: Mutex<Child>,
    /// Dismissed as soon as the child is reaped, because its pid is then free for reuse.
    undertaker: Mutex<Option<Undertaker>>,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with both output streams in `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        Self::spawn_with_stdout(command, log, log)
    }

    pub fn spawn_with_stdout(command: &mut Command, stdout: &Path, log: &Path) -> Result<Self> {
        let append = |path| File::options().create(true).append(true).open(path);
        // In its own group, Ctrl-C does not reach it before its owner has shut it down in order.
        command.stdin(Stdio::null()).stdout(append(stdout)?).stderr(append(log)?).process_group(0);
        let child = command.spawn().with_context(|| format!("starting {:?}", command.get_program()))?;
        let process = Self { child: Mutex::new(child), undertaker: Mutex::new(None), log: log.to_owned() };
        *process.undertaker.lock() = Some(Undertaker::hire(r#"kill -9 "$1""#, process.pid().to_string())?);
        Ok(process)
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        anyhow::ensure!(self.exit_status().is_none(), "the process has already ended");
        Ok(rustix::process::kill_process(Pid::from_child(&self.child.lock()), signal)?)
    }

    /// Ends the process with SIGKILL and reaps it.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        self.undertaker.lock().take();
        let _ = child.wait();
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let status = self.child.lock().try_wait().ok()??;
        self.undertaker.lock().take();
        Some(status)
    }

    pub async fn exited(&self) -> Result<ExitStatus> {
        wait::until("the process to end", async || self.exit_status().context("it still runs"))
            .await
            .with_context(|| self.log_tail())
    }

    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    pub fn log_tail(&self) -> String {
        log_tail(&self.log)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn log_tail(path: &Path) -> String {
    const LINES: usize = 60;
    let log = read_lossy(path);
    let lines: Vec<_> = log.lines().collect();
    let name = path.file_name().unwrap_or_default().display();
    format!("--- end of {name} ---\n{}\n", lines[lines.len().saturating_sub(LINES)..].join("\n"))
}
