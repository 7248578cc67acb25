//! `parallel::info()`.

use crate::native::load;
use crate::{FOUR_THREADS, OFF, expect_threads, terminate};
use host_tests::{RUNTIMES, crowd, on_each_runtime};
use parallel::{BACKEND, ExecutorManager, ThreadRule};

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
        }
    });
}
