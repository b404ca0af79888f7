//! The engine alone, at two sizes. An event should cost the same at both.

mod world;

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::GROWTH;
use crate::bare::Bare;
use crate::report::{Figure, figure, median};
use world::{Layout, ROOM, World};

const EVENTS: usize = 200;

type Event = fn(&mut World, usize) -> Result<()>;

/// `queues` is the smaller size, and `waiting` the number of Workloads in each queue.
pub(crate) fn run(bare: &Bare, queues: usize, waiting: usize) -> Result<Vec<Figure>> {
    let plain = Layout {
        queues,
        waiting,
        room: ROOM,
        cohort_size: 10,
        shares_fairly: false,
        shapes_differ: false,
        half_borrow: false,
    };
    let rate = admissions_a_second(Layout { room: waiting, ..plain })?;
    let mut figures = vec![
        figure("Admissions a second", rate),
        figure("Admissions over bare writes", rate / bare.writes_a_second).at_least(1000.0),
    ];
    let cases: [(Layout, &[(&str, Event)]); 4] = [
        (plain, &[("Finish", finish), ("Preemption", preempt)]),
        (Layout { shares_fairly: true, ..plain }, &[("Fair sharing", finish)]),
        (Layout { cohort_size: usize::MAX, ..plain }, &[("One cohort", finish)]),
        (Layout { shapes_differ: true, ..plain }, &[("All shapes differ", finish)]),
    ];
    for (layout, events) in cases {
        let small = costs(layout, events)?;
        let large = costs(Layout { queues: queues * GROWTH, ..layout }, events)?;
        for (((name, _), small), large) in events.iter().zip(small).zip(large) {
            figures.push(figure(format!("{name}, µs"), small * 1e6));
            let most = if layout.cohort_size > 10 { 4.0 } else { 2.0 };
            figures
                .push(figure(format!("{name}, larger over smaller"), large / small).at_most(most));
        }
    }
    for queues in [queues / 5, queues * 2, queues * 3] {
        let layout = Layout {
            queues,
            waiting: waiting.clamp(3 * ROOM, 10 * ROOM),
            cohort_size: usize::MAX,
            shares_fairly: true,
            half_borrow: true,
            ..plain
        };
        let seconds = costs(layout, &[("Fair reclaim", finish)])?[0];
        figures.push(
            figure(format!("Fair reclaim in {queues} queues, ms"), seconds * 1e3).at_most(5.0),
        );
    }
    Ok(figures)
}

/// Times the decisions alone, for a backlog that all fits.
fn admissions_a_second(layout: Layout) -> Result<f64> {
    let mut world = World::new(layout)?;
    let start = Instant::now();
    let admitted = world.schedule();
    let seconds = start.elapsed().as_secs_f64();
    let count = layout.queues * layout.waiting;
    ensure!(admitted == count as u64, "{admitted} of {count} Workloads were admitted");
    Ok(count as f64 / seconds)
}

/// The median seconds that the engine spends on each kind of event, until it is at rest again.
fn costs(layout: Layout, events: &[(&str, Event)]) -> Result<Vec<f64>> {
    let mut world = World::new(layout)?;
    world.run_until_idle();
    let mut cost = |&(name, event): &(&str, Event)| {
        eprintln!("  {name}, in {} queues", layout.queues);
        let mut times = Vec::new();
        for queue in layout.busy_queues().cycle().take(EVENTS.min(layout.waiting / 3)) {
            let before = world.driver.busy;
            event(&mut world, queue)?;
            times.push((world.driver.busy - before).as_secs_f64());
            let (running, room) = (world.running(), layout.queues * layout.room);
            ensure!(running == room, "{running} Workloads run where there is room for {room}");
        }
        Ok(median(&times))
    };
    events.iter().map(&mut cost).collect()
}

/// One Workload ends, and the next takes its place.
fn finish(world: &mut World, queue: usize) -> Result<()> {
    world.remove_oldest(queue)?;
    world.run_until_idle();
    Ok(())
}

/// A Workload arrives, and takes the place of one with a lower priority.
fn preempt(world: &mut World, queue: usize) -> Result<()> {
    let number = world.submit(queue, 1);
    world.run_until_idle();
    ensure!(world.runs(number), "a Workload did not preempt one of lower priority");
    Ok(())
}
