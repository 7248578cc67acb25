//! A graph bound to devices, ready for requests.

use crate::layout::Layout;
use crate::place::{Failures, Goal};
use crate::planner::{Choice, Planner};
use crate::registry::Recipes;
use crate::run::{Bound, Completion, Job, is_in_task, spawn};
use crate::{CacheStats, Error, Graph, ModelBuilder, Outputs, Pending, Placement, Request};
use parallel::{Executor, ExecutorManager};
use std::fmt;
use std::sync::{Arc, mpsc};

/// The executor that compiles plans in the background, so that no stage queues behind that.
const PLANNER: &str = "graph";

/// A model that runs across devices. Clones share its plans, and any thread may use it.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub planner: Planner,
    pub recipes: Recipes,
    pub manager: ExecutorManager,
    /// By device.
    pub executors: Vec<Source>,
}

/// Where a device's executor comes from.
pub(crate) enum Source {
    Given(Executor),
    /// Asked for anew by each request, so that the model outlives a `terminate`. A request under
    /// way keeps its handles, and so cannot bring back the threads that were just ended.
    Named(String),
}

impl Model {
    /// Starts to configure a model.
    pub fn builder(graph: Graph) -> ModelBuilder {
        ModelBuilder::new(graph)
    }

    /// The graph it runs.
    pub fn graph(&self) -> &Graph {
        &self.0.planner.graph
    }

    /// Runs a request and waits for it. In an executor's task, the subgraphs run on this thread.
    pub fn run(&self, request: Request<'_>) -> Result<Outputs, Error> {
        self.run_bound(request.bind(&self.graph().0)?)
    }

    pub(crate) fn run_bound(&self, request: Bound<'_>) -> Result<Outputs, Error> {
        /// Waits for the request even if this thread unwinds.
        struct Borrow(Option<Pending>);
        impl Drop for Borrow {
            fn drop(&mut self) {
                self.0.take().map(Pending::wait);
            }
        }

        let choice = self.0.choose(&request)?;
        // A task must not wait for an executor, since it may be holding it up.
        let inline = is_in_task() || parallel::in_executor();
        let executors = if inline { Vec::new() } else { self.0.executors()? };
        // Joining spins for a moment, so a short request needs no wake-up.
        let (sender, tasks) = mpsc::channel();
        let joiner = Some(sender);
        let (completion, pending) = Completion::pending();
        let mut borrow = Borrow(Some(pending));
        // SAFETY: only the lifetime changes. The job and its tasks let go of the borrowed memory
        // before `completion` fires, and `borrow` keeps this frame alive until it has. Nothing else
        // can keep a borrow: plans retain only what stages produce, and a device sees the memory
        // through a `Call` of a lifetime that it cannot name.
        let request = unsafe { std::mem::transmute::<Bound<'_>, Bound<'static>>(request) };
        Job { request, model: self.0.clone(), executors, joiner, completion }.start(choice);
        tasks.into_iter().for_each(|task| drop(task.join()));
        borrow.0.take().expect("it was just set").wait()
    }

    /// Starts a request and returns the future of its result. Requests overlap, each device
    /// working on a different one.
    pub fn submit(&self, request: Request<'static>) -> Pending {
        let (completion, pending) = Completion::pending();
        self.start(request, completion);
        pending
    }

    /// Starts a request that ends by calling `done`, exactly once. The call comes on an executor's
    /// thread, or on this one if the request ends at once. Callbacks never nest, so
    /// each may submit the next request.
    pub fn submit_with(
        &self,
        request: Request<'static>,
        done: impl FnOnce(Result<Outputs, Error>) + Send + 'static,
    ) {
        self.start(request, Completion::callback(done));
    }

    fn start(&self, request: Request<'static>, mut completion: Completion) {
        let shared = &self.0;
        let bound = request.bind(&self.graph().0).and_then(|r| Ok((r, shared.executors()?)));
        let (request, executors) = match bound {
            Ok(bound) => bound,
            Err(error) => return completion.set(Err(error)),
        };
        let ready = shared.planner.ready(&request.signature(&self.graph().0));
        let mut job = Job { request, model: shared.clone(), executors, joiner: None, completion };
        if let Some(choice) = ready {
            return job.start(choice);
        }
        match shared.named_executor(PLANNER) {
            Ok(planner) => spawn(&planner, None, move || match job.model.choose(&job.request) {
                Ok(choice) => job.start(choice),
                Err(error) => job.completion.set(Err(error)),
            }),
            Err(error) => job.completion.set(Err(error)),
        }
    }

    /// Compiles and caches a plan specialised for requests like this one, without running it.
    pub fn prepare(&self, request: Request<'_>) -> Result<(), Error> {
        let graph = &self.graph().0;
        self.0
            .planner
            .specialised(&request.bind(graph)?.signature(graph), Failures::new())
            .map(drop)
    }

    /// Where the nodes would run for requests like this one, specialised for it. Nothing is
    /// compiled, run or cached, so this does not show nodes moving on from a device that fails.
    pub fn placement(&self, request: Request<'_>) -> Result<Placement, Error> {
        self.layout(&request.bind(&self.graph().0)?).map(Placement::new)
    }

    /// What the plan cache holds and how it has fared.
    pub fn cache_stats(&self) -> CacheStats {
        self.0.planner.plans.stats()
    }

    pub(crate) fn layout(&self, request: &Bound<'_>) -> Result<Layout, Error> {
        let signature = request.signature(&self.graph().0);
        signature.check()?;
        let goal = Goal::Specialised(&Failures::new());
        self.0.planner.layout(&signature.inputs()?, signature.outputs, goal)
    }
}

impl Shared {
    fn choose(&self, request: &Bound<'_>) -> Result<Choice, Error> {
        self.planner.choose(&request.signature(&self.planner.graph.0))
    }

    /// Starts the background work that a choice of plan asks for.
    pub fn specialise(self: &Arc<Self>, choice: &mut Choice) {
        if let Some(candidate) = choice.compile.take()
            && let Ok(executor) = self.named_executor(PLANNER)
        {
            let model = Arc::downgrade(self);
            spawn(&executor, None, move || {
                if let Some(model) = model.upgrade() {
                    candidate.compile(&model.planner);
                }
            });
        }
    }

    fn named_executor(&self, name: &str) -> Result<Executor, Error> {
        self.manager.executor(name).map_err(|e| Error::Executor(e.to_string()))
    }

    fn executors(&self) -> Result<Vec<Executor>, Error> {
        let executor = |source: &Source| match source {
            Source::Given(executor) if executor.is_terminated() => Err(Error::Executor(format!(
                "the executor `{}` has been terminated",
                executor.name()
            ))),
            Source::Given(executor) => Ok(executor.clone()),
            Source::Named(name) => self.named_executor(name),
        };
        self.executors.iter().map(executor).collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("graph", self.graph())
            .field("cache", &self.cache_stats())
            .finish_non_exhaustive()
    }
}
