//! A user's program, which the scripts here build outside the checkout.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut squares = vec![0_u64; 100_000];
    parallel::for_each((0..100_000, &mut squares), |(i, square)| *square = i * i);
    parallel::sort_unstable_by_key(&mut squares, |square| square % 1000);

    let manager = parallel::ExecutorManager::shared();
    let sum = move || parallel::reduce(&squares, |block| block.iter().sum::<u64>(), |a, b| a + b);
    assert_eq!(manager.executor("sums")?.spawn(sum)?.join()?, Some(333_328_333_350_000));

    manager.blocking_terminate()?;
    assert_eq!(parallel::info().live_threads, 0);
    println!("ran on {}", parallel::BACKEND);
    Ok(())
}
