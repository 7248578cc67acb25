//! Prints how this process's threading is set up, before and after some work.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    parallel::init()?;
    println!("{}", parallel::info());

    let executor = parallel::ExecutorManager::shared().executor("demo")?;
    let leaf = |block: std::ops::Range<u32>| block.map(|n| f64::from(n).sqrt()).sum::<f64>();
    let sum = executor.run(move || parallel::reduce(0..10_000_000, leaf, |a, b| a + b))?;
    println!("\nAfter a task that summed to {:.0}:\n{}", sum.unwrap_or(0.0), parallel::info());
    Ok(())
}
