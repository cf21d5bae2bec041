//! Keeps the memory of a long `--watch` near that of its first round.

/// Each round builds and drops a list of all files, on whichever thread is free. By default glibc would keep
/// the room for one in a heap for each thread. Call this before any thread starts.
pub fn give_memory_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: both calls only set a number in the allocator, which no other thread uses yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // This is the default, but unless it is set, it rises to the size of the largest block ever freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
