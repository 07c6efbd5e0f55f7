/* The lab's stand-in for AMD's DKMS driver. It drives nothing. */
#include <linux/device/class.h>
#include <linux/err.h>
#include <linux/module.h>
#include <linux/version.h>

static int gpu_recovery = -1, noretry = -1, runpm = -1;
module_param(gpu_recovery, int, 0444);
module_param(noretry, int, 0444);
module_param(runpm, int, 0444);

/* Gives the lab a /sys/class/kfd to mount the simulated topology on. */
static struct class *kfd;

static int __init standin_init(void)
{
	pr_info("amdgpu: lab stand-in @MODULE@, build @BUILD@\n");
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0)
	kfd = class_create(THIS_MODULE, "kfd");
#else
	kfd = class_create("kfd");
#endif
#ifdef KERNEL_TOO_NEW
	/* Fails as a call does whose prototype the kernel has changed. */
	class_destroy(kfd, 0);
#endif
	return PTR_ERR_OR_ZERO(kfd);
}

static void __exit standin_exit(void)
{
	class_destroy(kfd);
}

module_init(standin_init);
module_exit(standin_exit);
MODULE_DESCRIPTION("Stand-in for the amdgpu driver");
MODULE_VERSION("@MODULE@");
/* The kernel offers class_create only under this tag. */
MODULE_LICENSE("GPL and additional rights");
