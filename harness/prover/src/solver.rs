//! Bitwuzla, in processes of its own, behind a cache of its answers.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use eyot_harness::testing::in_repository;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::term::Formula;

const DRIVER: &str = include_str!("solver.py");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Unsatisfiable,
    Satisfiable,
    TimedOut,
}

#[derive(Deserialize)]
pub struct Reply {
    pub answer: Answer,
    /// If the formula is satisfiable, the value of each of its variables.
    pub model: Vec<u128>,
}

/// A line of the cache.
#[derive(Clone, Serialize, Deserialize)]
struct Record {
    /// Of the formula, the driver and the solver's version.
    hash: String,
    answer: Answer,
    limit: u32,
    seconds: f32,
}

pub struct Solver {
    pub version: String,
    idle: Mutex<Vec<Process>>,
    records: Mutex<FxHashMap<String, Record>>,
    cache: Option<File>,
}

impl Solver {
    /// A solver that remembers nothing from earlier runs. Fails if Bitwuzla is not installed.
    pub fn new() -> Result<Self> {
        let (process, version) = Process::start()?;
        Ok(Self { version, idle: Mutex::new(vec![process]), records: Mutex::default(), cache: None })
    }

    /// A solver that takes answers from the file at `path`, and adds new ones to it.
    pub fn with_cache(path: &Path) -> Result<Self> {
        let place = || path.display().to_string();
        let mut cache = File::options().create(true).append(true).open(path).with_context(place)?;
        let text = fs::read_to_string(path).with_context(place)?;
        // An interrupted run may have left half a line. That answer is just asked for again.
        let records = text.lines().filter_map(|line| serde_json::from_str::<Record>(line).ok());
        let records = Mutex::new(records.map(|record| (record.hash.clone(), record)).collect());
        if !text.is_empty() && !text.ends_with('\n') {
            writeln!(cache)?;
        }
        Ok(Self { records, cache: Some(cache), ..Self::new()? })
    }

    /// Whether `formula` can hold, and how long the solver took to say so, now or in the run that was cached.
    pub fn check(&self, formula: &Formula, limit: u32) -> Result<(Answer, f32)> {
        let script = formula.to_string();
        let digest =
            Sha256::new_with_prefix(&script).chain_update(DRIVER).chain_update(&self.version).finalize();
        let hash = format!("{digest:x}");
        if let Some(record) = self.records.lock().expect("no thread has panicked").get(&hash)
            && (record.answer != Answer::TimedOut || record.limit >= limit)
        {
            return Ok((record.answer, record.seconds));
        }
        let start = Instant::now();
        let answer = self.ask(&script, limit)?.answer;
        let record = Record { hash, answer, limit, seconds: start.elapsed().as_secs_f32() };
        if let Some(mut cache) = self.cache.as_ref() {
            cache.write_all((serde_json::to_string(&record)? + "\n").as_bytes())?;
        }
        let seconds = record.seconds;
        self.records.lock().expect("no thread has panicked").insert(record.hash.clone(), record);
        Ok((answer, seconds))
    }

    /// As [`check`](Self::check), but with a model and without the cache.
    pub fn solve(&self, formula: &Formula, limit: u32) -> Result<Reply> {
        self.ask(&formula.to_string(), limit)
    }

    fn ask(&self, script: &str, limit: u32) -> Result<Reply> {
        let idle = self.idle.lock().expect("no thread has panicked").pop();
        let mut process = idle.map_or_else(|| Process::start().map(|(process, _)| process), Ok)?;
        let request = json!({ "script": script, "seconds": limit }).to_string() + "\n";
        process.child.stdin.as_mut().expect("it is piped").write_all(request.as_bytes())?;
        let reply = serde_json::from_str(&process.read_line().context("Bitwuzla failed")?)?;
        self.idle.lock().expect("no thread has panicked").push(process);
        Ok(reply)
    }
}

struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    /// Also returns the solver's version.
    fn start() -> Result<(Self, String)> {
        let missing = "Bitwuzla is not installed: run scripts/install-solver";
        let mut command = Command::new("python3");
        command.args(["-c", DRIVER]).env("PYTHONPATH", in_repository("target/bitwuzla"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context(missing)?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut process = Self { child, output };
        let version = process.read_line().context(missing)?.trim().to_owned();
        Ok((process, version))
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "its process has ended");
        Ok(line)
    }
}

impl Drop for Process {
    /// Waiting closes the process's input, which ends it.
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
