// The CPU kernels on NumPy arrays. Callers allocate the results.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>
#include <system_error>
#include <thread>

#include "sampler/cpu/sampler.h"

namespace py = pybind11;

namespace tf1train {
namespace {

struct Settings {
  int element, padding;
  bool align_corners;
  int threads;
  std::string instruction_set;
};

void require(bool condition, const std::string& message) {
  if (!condition) throw py::value_error(message);
}

void check_array(const py::array& array, const std::string& name, int item_size,
                 const std::vector<int64_t>& shape) {
  require(std::vector<int64_t>(array.shape(), array.shape() + array.ndim()) == shape,
          name + " has the wrong shape");
  require(array.itemsize() == item_size, name + " has the wrong type");
  require(array.flags() & py::array::c_style, name + " must be contiguous");
}

// Checks the arrays, of which the images or the coordinates may stand for their gradient.
Problem make_problem(const py::array& images, const py::array& coordinates, const py::array& output,
                     const Settings& settings, bool real_images = false) {
  require(settings.element >= 0 && settings.element <= int(Element::kBfloat16), "unknown element");
  require(settings.padding >= 0 && settings.padding <= int(Padding::kLegacy), "unknown padding");
  require(images.ndim() == 4 && output.ndim() == 4, "images and output must have rank 4");
  const Problem p{images.shape(0),           images.shape(1),           images.shape(2),
                  images.shape(3),           output.shape(1),           output.shape(2),
                  Element(settings.element), Padding(settings.padding), settings.align_corners,
                  coordinates.ndim() == 3,   coordinates.data()};
  if (const char* error = size_error(p)) throw py::value_error(error);
  const int real = p.element == Element::kFloat64 ? 8 : 4;
  const int stored = p.element == Element::kFloat32 || p.element == Element::kFloat64 ? real : 2;
  check_array(images, "images", real_images ? real : stored,
              {p.batch, p.height, p.width, p.channels});
  check_array(output, "output", stored, {p.batch, p.out_height, p.out_width, p.channels});
  if (p.affine) {
    check_array(coordinates, "theta", real, {p.batch, 2, 3});
  } else {
    check_array(coordinates, "grid", real, {p.batch, p.out_height, p.out_width, 2});
  }
  return p;
}

const cpu::Kernels* find_kernels(const std::string& name) {
  for (const auto& set : cpu::instruction_sets()) {
    if (name.empty() || name == set.name) return set.kernels;
  }
  throw py::value_error("this processor does not run " + name);
}

// Threads last for one call, so that the module is safe across fork().
template <class Work>
void run(const Settings& settings, Work work) {
  const cpu::Kernels* kernels = find_kernels(settings.instruction_set);
  const py::gil_scoped_release release;
  std::vector<std::thread> threads;
  const auto start = [&](std::function<void()> helper) {
    try {
      threads.emplace_back(std::move(helper));
    } catch (const std::system_error&) {
      // The threads that did start share the work.
    }
  };
  work(cpu::Executor{settings.threads, start, kernels});
  for (auto& thread : threads) thread.join();
}

void sample(const Settings& settings, py::array images, py::array coordinates, py::array out) {
  const Problem p = make_problem(images, coordinates, out, settings);
  void* result = out.mutable_data();
  run(settings, [&](const auto& executor) { cpu::sample(executor, p, images.data(), result); });
}

void images_grad(const Settings& settings, py::array grad, py::array coordinates, py::array out) {
  const Problem p = make_problem(out, coordinates, grad, settings, /*real_images=*/true);
  void* result = out.mutable_data();
  run(settings, [&](const auto& executor) { cpu::images_grad(executor, p, grad.data(), result); });
}

void coordinates_grad(const Settings& settings, py::array grad, py::array images,
                      py::array coordinates, py::array out) {
  const Problem p = make_problem(images, coordinates, grad, settings);
  require(make_problem(images, out, grad, settings).affine == p.affine, "out has the wrong shape");
  void* result = out.mutable_data();
  run(settings, [&](const auto& executor) {
    cpu::coordinates_grad(executor, p, grad.data(), images.data(), result);
  });
}

}  // namespace

PYBIND11_MODULE(_sampler_cpu, module) {
  py::class_<Settings>(module, "Kernels")
      .def(py::init<int, int, bool, int, std::string>(), py::kw_only(), py::arg("element"),
           py::arg("padding"), py::arg("align_corners"), py::arg("threads"),
           py::arg("instruction_set") = "")
      .def("sample", &sample)
      .def("images_grad", &images_grad)
      .def("coordinates_grad", &coordinates_grad);
  module.def("instruction_sets", [] {
    py::list names;
    for (const auto& set : cpu::instruction_sets()) names.append(set.name);
    return names;
  });
}

}  // namespace tf1train
