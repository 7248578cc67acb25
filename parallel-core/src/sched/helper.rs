//! The life of a helper on a pool's thread: find a region, help, and sleep when none comes.

use super::context::{Activity, Local, scoped, with_local};
use super::roster::MakePool;
use super::search::Search;
use super::team::Team;
use super::visit::{Visitor, visit};
use crate::settings::spin_limit;
use crate::sys::{sync, unwind};
use std::sync::Arc;

/// A helper waits this long for work, in nanoseconds, unless it has earned more.
const LEAST_PATIENCE: u64 = 15_000;
/// And never longer than this.
pub(super) const MOST_PATIENCE: u64 = 300_000;
/// Patience earned for each nanosecond of work.
const PATIENCE_PER_WORK: u64 = 8;
/// Patience earned by the watcher each time it sees that loops are being run without it.
const PATIENCE_PER_SIGHTING: u64 = 8_000;

/// A turn at helping, which a [`Pool`](crate::Pool) runs on one of its threads.
pub(super) struct Helper {
    /// `None` for the shared team.
    team: Option<Arc<Team>>,
    era: u32,
    seat: Option<u16>,
    watching: bool,
    patience: u64,
    make: MakePool,
}

impl Helper {
    pub(super) fn new(
        team: &Team,
        era: u32,
        seat: u16,
        watching: bool,
        patience: u64,
        make: MakePool,
    ) -> Self {
        Self {
            team: team.me.upgrade(),
            era,
            seat: Some(seat),
            watching,
            patience: LEAST_PATIENCE + patience,
            make,
        }
    }

    /// Helps until there has been no work for a while. Never unwinds.
    ///
    /// Returns at once on a thread that is inside a loop body, which may hold a lock.
    pub(super) fn run(mut self) {
        let team = self.team.clone();
        let team = team.as_deref().unwrap_or_else(|| Team::shared());
        with_local(|local| {
            if local.activity.get() == Activity::Free {
                unwind::or_abort(|| self.serve(team, local));
            }
        });
    }

    fn serve(&mut self, team: &Team, local: &Local) {
        while let Some(seat) = self.seat {
            let mut search = Search::new(team, seat, None, sync::now());
            let timed_out = scoped(&local.seat, seat, || self.help(team, local, &mut search));
            self.stand(team);
            if !timed_out || search.work_remains() {
                self.seat = team.roster.sit(self.era);
            }
        }
    }

    /// Returns true when patience runs out, and false when the seat should change.
    fn help(&mut self, team: &Team, local: &Local, search: &mut Search<'_>) -> bool {
        let (roster, era, seat) = (&team.roster, self.era, usize::from(search.seat));
        let stay = || roster.era() == era && seat < roster.size();
        let mut now = sync::now();
        let mut idle_since = now;
        while stay() {
            let found = search.look(now, idle_since, self.watching).or_else(|| {
                self.watching = self.watching || roster.watch(era);
                search.listen(|| false)
            });
            let before = now;
            if let Some(find) = found {
                let visitor = Visitor { search, held: None, stay: &stay };
                let worked =
                    visit(team, local, find, &visitor, |wanted| self.recruit(team, wanted));
                search.restart(find.ticket.index);
                now = sync::now();
                if worked {
                    self.earn(PATIENCE_PER_WORK * (now - before));
                    idle_since = now;
                }
                continue;
            }
            now = sync::now();
            if std::mem::take(&mut search.saw_traffic) && self.watching {
                self.earn(PATIENCE_PER_SIGHTING);
                idle_since = now;
            }
            if roster.is_hot() && spin_limit(1) > 0 {
                if self.watching && roster.awake() + 1 < roster.size().min(sync::cpus()) {
                    team.wake(era, 0, self.make);
                }
            } else if now - idle_since > spin_limit(self.patience) && !search.has_suspect() {
                return true;
            }
            if self.watching && seat > roster.awake() {
                // A lower seat is empty, and short loops invite only the lowest.
                break;
            }
        }
        false
    }

    fn earn(&mut self, patience: u64) {
        self.patience = (self.patience + patience).min(MOST_PATIENCE);
    }

    /// Before starting on a region that could use `wanted` threads: wakes two more of them, or
    /// else one to take over the watch.
    fn recruit(&mut self, team: &Team, wanted: usize) {
        let roster = &team.roster;
        if std::mem::take(&mut self.watching) {
            roster.unwatch(self.era);
        }
        for _ in 0..2 {
            if roster.awake() + 1 < wanted || roster.is_unattended() {
                team.wake(self.era, self.patience - LEAST_PATIENCE, self.make);
            }
        }
    }

    fn stand(&mut self, team: &Team) {
        if std::mem::take(&mut self.watching) {
            team.roster.unwatch(self.era);
        }
        if let Some(seat) = self.seat.take() {
            team.roster.stand(self.era, seat);
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let team = self.team.take();
        self.stand(team.as_deref().unwrap_or_else(|| Team::shared()));
    }
}
