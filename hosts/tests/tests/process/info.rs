//! `parallel::info()`.

use crate::native::{Scratch, load};
use crate::{FOUR_THREADS, OFF, expect_threads, terminate};
use host_tests::{Process, RUNTIMES, crowd, on_each_runtime};
use parallel::{BACKEND, ExecutorManager, ThreadRule};
use std::fs;

#[test]
fn it_reports_threads_and_executors() {
    on_each_runtime(FOUR_THREADS, |_| {
        let text = parallel::info().to_string();
        let threads =
            if OFF { "1, set by the `off` backend" } else { "4, set by PARALLEL_NUM_THREADS" };
        let start =
            format!("backend: {BACKEND}\nthreads: {threads}\nlive threads: 0\nexecutors: []\n");
        assert!(text.starts_with(&start), "{text}");
        expect_threads(1);
        let parallel::Info { processors, cores, numa_nodes, .. } = parallel::info();
        assert_eq!(processors, host_tests::affinity().len());
        assert!((1..=processors).contains(&cores) && (1..=cores).contains(&numa_nodes));
        assert!(text.contains(&format!("cores: {cores}, NUMA nodes: {numa_nodes}\n")), "{text}");

        let executor = ExecutorManager::shared().executor("requests").unwrap();
        executor.run(crowd).unwrap();
        let info = parallel::info();
        assert_eq!(info.executors, ["requests"]);
        assert_eq!(info.live_threads, if crate::BUNDLED { 4 } else { usize::from(!OFF) });
        let capped = parallel::with_threads(2, parallel::info).thread_rule;
        assert_eq!(capped, if OFF { ThreadRule::Off } else { ThreadRule::Enclosing });

        terminate();
        let info = parallel::info();
        assert_eq!((info.live_threads, info.executors.len()), (0, 0));
    });
}

#[test]
fn it_lists_openmp_runtimes_and_flags_a_second() {
    on_each_runtime(&[], |first| {
        let second = RUNTIMES.into_iter().find(|&runtime| runtime != first).unwrap();
        std::mem::forget(load(first));
        assert!(!parallel::info().to_string().contains("more than one"));
        std::mem::forget(load(second));
        let info = parallel::info();
        assert!(info.to_string().contains("more than one OpenMP runtime"));
        assert_eq!(info.openmp_runtimes.len(), 2);
        for (path, name) in info.openmp_runtimes.iter().zip([first, second]) {
            assert!(path.is_file() && path.ends_with(name), "{info}");
            assert!(info.to_string().contains(path.to_str().unwrap()));
            // CI has put other builds of the runtimes there, and means to test those.
            let folder = std::env::var_os("HOST_TESTS_RUNTIMES_IN").unwrap_or_default();
            assert!(path.starts_with(folder), "{info}");
        }
    });
}

#[test]
fn it_reads_cores_and_nodes_from_the_kernel() {
    Process::body(|expected| {
        let info = parallel::info();
        assert_eq!(format!("{} {}", info.cores, info.numa_nodes), expected);
    });
    let cpus = host_tests::affinity();
    for is_one_core in [true, false] {
        let scratch = Scratch::new();
        for cpu in &cpus {
            let (core, node) = if is_one_core { (cpus[0], 0) } else { (*cpu, *cpu) };
            for folder in ["topology", &format!("node{node}")] {
                fs::create_dir_all(scratch.join(&format!("cpu{cpu}/{folder}"))).unwrap();
            }
            let siblings = scratch.join(&format!("cpu{cpu}/topology/thread_siblings_list"));
            fs::write(siblings, format!("{core},9000\n")).unwrap();
        }
        let count = if is_one_core { 1 } else { cpus.len() };
        let script = r#"mount --bind "$CPUS" /sys/devices/system/cpu"#;
        if let Some(process) = Process::again_after_mounting(script, &format!("{count} {count}")) {
            process.env("CPUS", scratch.join("")).check();
        }
    }
}
