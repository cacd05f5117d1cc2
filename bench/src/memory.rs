//! The peak of this process's resident memory, where Linux reports it.

/// The resident bytes at the time that the peak was reset.
pub(crate) struct ResidentPeak(Option<usize>);

impl ResidentPeak {
    pub(crate) fn from_now() -> Self {
        // Writing 5 sets the peak to what is resident now.
        Self(std::fs::write("/proc/self/clear_refs", "5").ok().and_then(|()| peak()))
    }

    /// How far the peak has risen since.
    pub(crate) fn bytes(&self) -> Option<usize> {
        Some(peak()?.saturating_sub(self.0?))
    }
}

fn peak() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}
