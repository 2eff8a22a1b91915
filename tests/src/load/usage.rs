//! Reads from `/proc` what a process and its children have used.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// This is the time spent on a processor, in user space and in the kernel.
    pub cpu: Duration,
    /// This counts the resident bytes that do not belong to a file.
    pub memory: u64,
    /// This is the highest number of resident bytes so far, of any kind.
    pub peak: u64,
    pub descriptors: usize,
}

impl Usage {
    pub fn of(process: u32) -> Self {
        let mut usage = Self::default();
        usage.add(&process.to_string());
        usage
    }

    /// Gives the highest number of resident bytes of the process alone, without its children.
    pub fn peak_of(process: u32) -> u64 {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        status.lines().find_map(|line| number(line.strip_prefix("VmHWM:")?)).unwrap_or(0) << 10
    }

    fn add(&mut self, process: &str) {
        let folder = PathBuf::from("/proc").join(process);
        let status = fs::read_to_string(folder.join("status")).unwrap_or_default();
        let bytes = |field| {
            status.lines().find_map(|line| number(line.strip_prefix(field)?)).unwrap_or(0) << 10
        };
        self.memory += bytes("RssAnon:");
        self.peak += bytes("VmHWM:");
        self.descriptors += fs::read_dir(folder.join("fd")).map_or(0, Iterator::count);
        for thread in fs::read_dir(folder.join("task")).into_iter().flatten().flatten() {
            let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
            self.cpu += Duration::from_nanos(number(&read("schedstat")).unwrap_or(0));
            read("children").split_whitespace().for_each(|child| self.add(child));
        }
    }
}

fn number(text: &str) -> Option<u64> {
    text.split_whitespace().next()?.parse().ok()
}
