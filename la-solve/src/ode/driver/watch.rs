//! Watching a function for a change of sign.

use la_core::program::build::Var;
use la_core::program::{Condition, Expr};

use crate::lane::SavedState;
use crate::ode::model::GuardedEvent;
use crate::ode::system::Crossing;

/// What a lane knows of one event.
///
/// The function has crossed once `side·g < margin`. Normally `side` is the sign of `g` and
/// `margin` is tiny, so reaching zero counts. On the surface, as after the event's own reset, the
/// sign of `g` is rounding noise. Then `side` is the way that `g` is heading, and `margin` is
/// minus the noise, until `g` has left it.
pub(super) struct Watch<'a> {
    pub event: &'a GuardedEvent,
    pub value: Var,
    pub side: Var,
    pub margin: Var,
    /// The time elapsed when it last fired.
    pub last_firing: Var,
    /// Whether a dose has just taken it across, if that makes it fire.
    pub is_dosed: Option<Var<Condition>>,
}

/// Unlike `Expr::sign`, this is 0 for NaN.
pub(super) fn sign(x: Expr) -> Expr {
    x.gt(0.0).select(1.0, x.lt(0.0).select(-1.0, 0.0))
}

impl<'a> Watch<'a> {
    pub fn new(event: &'a GuardedEvent, saved: &mut SavedState<'_>) -> Self {
        let [value, side, margin, last_firing] = std::array::from_fn(|_| saved.real(0.0));
        let is_dosed = (event.crossing == Crossing::RisingOrDosed).then(|| saved.flag(false));
        Self { event, value, side, margin, last_firing, is_dosed }
    }

    /// Starts a lane, in which it has never fired.
    pub fn begin(&self, tiny: Expr) {
        self.last_firing.set(f64::NEG_INFINITY);
        self.margin.set(tiny);
    }

    pub fn fires_at(&self, g: Expr) -> Condition {
        let side = self.side.get();
        let wanted = match self.event.crossing {
            Crossing::Any => true.into(),
            Crossing::Rising | Crossing::RisingOrDosed => side.lt(0.0),
            Crossing::Falling => side.gt(0.0),
        };
        wanted & (side * g).lt(self.margin.get())
    }

    /// Starts watching a [trigger](super::triggers) again, whose `side` says whether it holds. One that holds only
    /// within rounding, and is heading away, counts as failing already, so that the briefest excursion is seen.
    pub fn arm_trigger(&self, g: Expr, speed: Expr, is_on_surface: Condition, tiny: Expr) {
        let differs = |holds: Condition| (holds & g.lt(0.0)) | (!holds & g.gt(0.0));
        let is_on_surface = is_on_surface | differs(self.side.get().gt(0.0));
        let holds = self.side.get().gt(0.0) & !(is_on_surface & speed.lt(0.0));
        self.value.set(g);
        self.side.set(holds.select(1.0, -1.0));
        self.margin.set(is_on_surface.select(differs(holds).select(-1.0, -0.5) * g.abs(), tiny));
    }

    /// Moves on to a point that the event has not fired before.
    pub fn pass(&self, g: Expr, tiny: Expr) {
        let clear = g.abs().gt(-self.margin.get());
        self.value.set(g);
        self.side.set(clear.select(sign(g), self.side.get()));
        self.margin.set(clear.select(g.eq(0.0).select(0.0, tiny), self.margin.get()));
    }
}
